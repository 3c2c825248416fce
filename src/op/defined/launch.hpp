// The one launch of a user's operator, which follows from a call and from the kernel's own parameters.
#pragma once

#include "op/defined/definition.hpp"

namespace shapejit::detail {

// Throws for a count that no launch takes.
Launch geometry_of(const Definition& definition, const Word* args, std::span<const Constant> constants);

// The word that each of the kernel's parameters gets. Throws unless each fits it.
std::vector<std::size_t> words_for(const Definition& definition, const Word* args,
                                   std::span<const Parameter> parameters);

}  // namespace shapejit::detail
