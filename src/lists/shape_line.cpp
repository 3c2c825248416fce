#include "lists/shape_line.hpp"

#include "core/json.hpp"

namespace shapejit::detail {

std::string format_shape_line(const ListedShape& listed) {
  Json fields{{"op", listed.defined ? listed.defined->full_name() : listed.op}};
  for (const auto& [key, word] : listed.shape) {
    // A number or a truth value is written as one if it reads back the same.
    const Json bare = word.size() < 20 ? Json::parse(word, nullptr, false) : Json();
    const bool plain = (bare.is_number_integer() || bare.is_boolean()) && bare.dump() == word;
    fields[key] = plain ? bare : Json(word);
  }
  if (listed.ranks != 1) fields["ranks"] = listed.ranks;
  if (!listed.arch.empty()) fields["arch"] = listed.arch;
  return one_line(fields);
}

}  // namespace shapejit::detail
