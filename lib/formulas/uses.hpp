#pragma once

#include "ir/formula/formula.hpp"

namespace harmonium::detail {

/// Every form under these, with the number of places where it stands.
inline std::map<const Symbolic*, int> uses_under(const Formulas& roots) {
  std::map<const Symbolic*, int> uses;
  std::vector<const Symbolic*> open;
  for (const auto& root : roots) open.push_back(root.form);
  while (!open.empty()) {
    const auto* form = open.back();
    open.pop_back();
    if (uses[form]++ == 0) open.insert(open.end(), form->operands.begin(), form->operands.end());
  }
  return uses;
}

}  // namespace harmonium::detail
