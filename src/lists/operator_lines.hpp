// A user's operator as lines of a shape list: one that defines its template, and one for the rest of its spec.
#pragma once

#include "lists/template_lines.hpp"
#include "shapejit/any_operator.hpp"

namespace shapejit::detail {

inline constexpr int kOperatorFormat = 3;

struct ListedOperator {
  AnyOperator op;
  std::shared_ptr<const Template> of;
};

// A hash of the spec and the text of its headers, wherever those are. It leaves out the reference.
std::string id_of(const OperatorSpec& spec);

// Reads the headers that it reaches.
ListedOperator capture(const AnyOperator& op);

std::string format_operator_line(const ListedOperator& listed);

// `kernel` is what the line says of its template. Throws Error or Json::exception.
ListedOperator parse_operator(const Json& fields, const ListedKernel& kernel);

}  // namespace shapejit::detail
