// What several commands make of a Request.
#pragma once

#include "commands.hpp"

namespace shapejit::cli {

// Splits each KEY=VALUE.
Shape pairs_of(const std::vector<std::string>& words);

Options options_of(const Request& request);

// A built-in one, or one that --from or a bundle defines.
AnyOperator operator_of(const Request& request);

ListedShape problem_of(const Request& request);

// None if the request names an operator.
std::optional<ShapeList> list_of(const Request& request);

// Runs `command` for the request, or for each shape of the list that it names. Returns the worst status.
int for_each_shape(const Request& request, int (*command)(const Request&));

// For an option that would have no effect. `reason` says why, and what to do.
[[noreturn]] void refuse_option(const std::string& option, const std::string& reason);

// --device only chooses the default architecture, so it must be the kind of one of `archs`, if there are any.
void check_device(const Request& request, const std::vector<std::string>& archs);

// None without a GPU.
std::optional<std::string> local_arch(const Engine& engine);

// The candidates, or just the one that --plan names.
std::vector<PlanInfo> plans_of(const Request& request, const Shape& shape, const std::string& arch);

std::string title_of(const Request& request, const Shape& shape, const std::string& where);

}  // namespace shapejit::cli
