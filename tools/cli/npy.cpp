#include "npy.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "shapejit/error.hpp"

namespace shapejit::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// As "f4". NumPy has none for bf16 and fp8, and no complex file is read.
std::string code_of(const ElementType& type) {
  constexpr std::string_view kLetters = "f?bui???";  // in the order of ElementType::Kind
  return kLetters[static_cast<std::size_t>(type.kind)] + std::to_string(type.bytes);
}

[[noreturn]] void refuse(const std::string& name, const std::string& reason) {
  throw Error(ErrorKind::argument, name + ": " + reason);
}

std::string_view skip(std::string_view text, std::string_view letters) {
  return text.substr(std::min(text.find_first_not_of(letters), text.size()));
}

// What follows `key` and its colon in the header's Python dictionary.
std::string_view after_key(std::string_view header, std::string_view key, const std::string& name) {
  const auto at = header.find(key);
  if (at == std::string_view::npos) refuse(name, "the .npy header has no " + std::string(key));
  return skip(header.substr(at + key.size()), "'\": ");
}

std::vector<std::int64_t> parse_sizes(std::string_view text, const std::string& name) {
  std::vector<std::int64_t> sizes;
  if (!text.starts_with('(')) refuse(name, "the shape in the .npy header is malformed");
  for (text = skip(text, "( "); !text.starts_with(')'); text = skip(text, "L, ")) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), sizes.emplace_back());
    if (error != std::errc()) refuse(name, "the shape in the .npy header is malformed");
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  }
  return sizes;
}

// The index in column-major order of the element at row-major `index`.
std::int64_t column_major_index(std::int64_t index, const Dims& sizes) {
  std::int64_t result = 0;
  for (std::size_t axis = sizes.size(); axis-- > 0; index /= sizes[axis])
    result = result * sizes[axis] + index % sizes[axis];
  return result;
}

}  // namespace

Array parse_npy(std::string_view bytes, const std::string& name) {
  if (bytes.size() < 12 || !bytes.starts_with(kMagic))
    refuse(name, "this is not a .npy file; write one with numpy.save");
  if (bytes[6] < 1 || bytes[6] > 3) refuse(name, "only versions 1 to 3 of the .npy format can be read");
  const std::size_t header_start = bytes[6] == 1 ? 10 : 12;
  std::size_t header_bytes = 0;
  for (std::size_t i = header_start; i-- > 8;) header_bytes = header_bytes << 8 | static_cast<unsigned char>(bytes[i]);
  if (header_bytes > bytes.size() - header_start) refuse(name, "the file ends inside its header");
  const std::string_view header = bytes.substr(header_start, header_bytes);
  const std::string_view data = bytes.substr(header_start + header_bytes);

  std::string_view code = after_key(header, "descr", name);
  code = code.substr(0, code.find_first_of("'\""));
  const auto* type = std::ranges::find(kElementTypes, skip(code, "<>|="), code_of);
  if (type == kElementTypes.end() || code_of(*type)[0] == '?')
    refuse(name, "its type '" + std::string(code) + "' is not a float, an integer or bool");
  const bool column_major = after_key(header, "fortran_order", name).starts_with("True");
  const std::vector<std::int64_t> sizes = parse_sizes(after_key(header, "shape", name), name);

  // Checked before anything of that size is allocated.
  const std::int64_t width = size_of(type->dtype);
  const std::int64_t elements = Tensor(nullptr, type->dtype, Dims(sizes), Device::host()).elements();
  if (elements * width != std::ssize(data)) {
    refuse(name, "sizes " + to_string(Dims(sizes)) + " need " + std::to_string(elements * width) +
                     " bytes, but the file holds " + std::to_string(data.size()));
  }
  Array array(type->dtype, Dims(sizes));
  auto* to = reinterpret_cast<char*>(array.bytes().data());
  for (std::int64_t i = 0; i < elements; ++i, to += width) {
    std::copy_n(data.begin() + (column_major ? column_major_index(i, array.sizes()) : i) * width, width, to);
    if (code.starts_with('>')) std::reverse(to, to + width);
  }
  return array;
}

std::string format_npy(const Array& array) {
  const Array plain = array.as(array.dtype() == DType::bf16 ? DType::f32 : array.dtype());
  std::string header = "{'descr': '<" + code_of(element_type(plain.dtype())) + "', 'fortran_order': False, 'shape': (";
  for (const std::int64_t size : plain.sizes()) header += std::to_string(size) + ", ";
  header += "), }";
  header.append(63 - (10 + header.size()) % 64, ' ') += '\n';
  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return (bytes + header).append(reinterpret_cast<const char*>(plain.bytes().data()), plain.bytes().size());
}

Array read_npy(const std::string& path) {
  std::error_code ignored;
  const std::ifstream file(path, std::ios::binary);
  if (!file || !std::filesystem::is_regular_file(path, ignored))
    refuse(path, "there is no such file, or it cannot be read");
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return parse_npy(bytes.view(), path);
}

// Through a second name, so that a failed write leaves an earlier file whole.
void write_npy(const std::string& path, const Array& array) {
  const std::string partial = path + ".partial-" + std::to_string(::getpid());
  std::ofstream file(partial, std::ios::binary);
  file << format_npy(array);
  file.close();
  std::error_code error;
  if (file) std::filesystem::rename(partial, path, error);
  if (!file || error) {
    std::filesystem::remove(partial, error);
    refuse(path, "the file cannot be written");
  }
}

}  // namespace shapejit::cli
