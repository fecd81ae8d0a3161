#include "harmonium/distribution.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {

Tensor corrupt_rows(const Layer& layer, const Tensor& v, const Tensor& levels, Generator& generator) {
  using namespace detail;
  return map_blocks(layer, v, [&](const Units& units, const Tensor& x) {
    auto local = generator_on(v.device(), generator);
    if (!has_steps(units)) {
      const auto noise = levels * torch::randn(x.sizes(), local, v.options());
      return has_domain(units) ? domain_of(units).perturbed(units, x, noise, local)
                               : from_line(units, to_line(units, x) + noise);
    }
    const auto redrawn = torch::rand({v.size(0), units.count()}, local, v.options()) < levels;
    const auto fresh = units.discrete()
                           ? states_from_codes(units, torch::randint(choices(units), redrawn.sizes(), local,
                                                                     v.options().dtype(torch::kLong)))
                                 .to(v.dtype())
                           : (torch::rand(redrawn.sizes(), local, v.options()) * (x.amax(0) + 1)).floor();
    return torch::where(redrawn.unsqueeze(2).expand({-1, -1, units.states}).flatten(1), fresh, x);
  });
}

Tensor corrupt_rows(const Layer& layer, const Tensor& v, double level, Generator& generator) {
  using namespace detail;
  if (!(level >= 0) || !std::isfinite(level) || (any_units(layer, has_steps) && level > 1))
    fail("the noise level {} is out of range; give 0 or more, and at most 1 for discrete units", level);
  return corrupt_rows(layer, v, torch::full({}, level, v.options()), generator);
}

}  // namespace harmonium
