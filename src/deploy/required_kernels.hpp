// The kernels that a shape list calls for.
#pragma once

#include <optional>
#include <set>

#include "core/files.hpp"
#include "lists/list_contents.hpp"
#include "plan/planner.hpp"
#include "store/entry.hpp"
#include "store/tuning_file.hpp"

namespace shapejit::detail {

class RequiredKernels {
 public:
  // It does not hold its source, of which a long list would have gigabytes.
  struct Item {
    ListedKernel kernel;
    Arch target;
    EntryName name;
    bool may_fail = false;  // to compile: the generic variant of a user's kernel
  };

  // Each shape gets its default plan, those that have won a tuning, and the generic ones of its generic_variants;
  // or only the last, if its line says so.
  RequiredKernels(const ShapeList& list, std::span<const std::string> archs, std::span<const TuningRecord> records);

  [[nodiscard]] const std::vector<Item>& items() const { return items_; }
  [[nodiscard]] Program program_of(const Item& item) const;

 private:
  void add_shape(const ListedShape& listed, Arch target);
  // `family` tells apart the specs that have one name but differ in more than their entry and constants.
  void add_planned(KernelSpec spec, Arch target, const std::string& where, const std::string& family = "",
                   bool may_fail = false);
  void add(ListedKernel kernel, Arch target, bool may_fail = false);
  void unpack(const Template& defined);
  const std::set<std::string>& winners_of(const Planner& planner, const std::string& problem);

  std::span<const TuningRecord> records_;
  std::map<const Planner*, std::map<std::string, std::set<std::string>>> winners_;
  std::map<std::string, std::shared_ptr<const Template>> planned_;
  std::optional<TemporaryFolder> headers_;  // each template's files, under its id
  std::set<std::string> seen_;              // whatever has been added, of any kind
  std::vector<Item> items_;
};

}  // namespace shapejit::detail
