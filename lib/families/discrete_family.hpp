#pragma once

#include <type_traits>

#include "families/forms.hpp"
#include "families/registry.hpp"

namespace harmonium::detail {

/// A family whose only statistic is x. `Given` is made from η, and the number of states if it takes one.
template <typename Given>
class DiscreteFamily : public BuiltInFamily {
 public:
  DiscreteFamily(const char* name, const char* support) : name_(name), support_(support) {}

  std::string name() const override { return name_; }
  std::string support() const override { return support_; }
  std::unique_ptr<Conditional> conditional(const std::vector<Tensor>& natural,
                                           [[maybe_unused]] int64_t states) const override {
    if constexpr (std::is_constructible_v<Given, Tensor, int64_t>) {
      return std::make_unique<Given>(natural.front(), states);
    } else {
      return std::make_unique<Given>(natural.front());
    }
  }
  FamilyForms forms(const Naturals& given) const override { return Given::forms(given); }

 private:
  const char* name_;
  const char* support_;
};

}  // namespace harmonium::detail
