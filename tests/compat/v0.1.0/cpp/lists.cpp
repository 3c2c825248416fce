// Prints what the shape list in the argument holds: its size, and then each shape with its keys.
#include <iostream>
#include <shapejit/shape_list.hpp>

int main(int count, char** words) {
  if (count != 2) return 2;
  const auto list = shapejit::ShapeList::read(words[1]);
  std::cout << list.size() << '\n';
  for (const shapejit::ListedShape& listed : list.shapes()) {
    std::cout << listed.op << " ranks=" << listed.ranks << " arch=" << listed.arch;
    for (const auto& [key, value] : listed.shape) std::cout << ' ' << key << '=' << value;
    std::cout << '\n';
  }
}
