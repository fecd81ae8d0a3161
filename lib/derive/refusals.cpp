#include "derive/refusals.hpp"

#include "families/registry.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {

std::string mixing_message(const std::string& detail) {
  return fmt::format(
      "the energy mixes rows{}, as batch normalisation does, so a row has no derivative of its own; compute "
      "each "
      "row's energy from that row alone",
      detail);
}

std::string coupled_message(const std::string& side, const Block& first, const Block& second,
                            const std::string& detail) {
  const auto which = first.name == second.name
                         ? fmt::format("the units of {} block '{}'", side, first.name)
                         : fmt::format("{} blocks '{}' and '{}'", side, first.name, second.name);
  return fmt::format("{} are coupled to each other{}, so they are not independent given {}", which, detail,
                     side == "hidden" ? "v" : "h");
}

std::string outside_message(const std::string& side, const Block& block, const std::string& detail) {
  if (side != "hidden" && has_domain(block.units))
    return fmt::format("visible block '{}' is on the domain '{}', where units move by HMC", block.name,
                       block.units.support);
  std::vector<std::string> names;
  for (const auto& family : families_for(block.units, side == "hidden")) names.push_back(family->name());
  return fmt::format("the conditional of {} block '{}' is outside the families for {} units ({}){}{}", side,
                     block.name, block.units.support, fmt::join(names, ", "), detail,
                     has_base_measure(block.units)
                         ? "; the support carries the base measure, such as 1/x!, so leave that out"
                         : "");
}

void refuse_hidden(const std::string& reason) {
  fail("{}. Write the energy as A(v) − Σⱼ ηⱼ(v)·T(hⱼ), with the statistics T of a registered family", reason);
}

}  // namespace harmonium::detail
