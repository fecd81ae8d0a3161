#include "harmonium/distribution.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {

Tensor corrupt_rows(const Layer& layer, const Tensor& v, double level, Generator& generator) {
  using namespace detail;
  auto blocks = split_blocks(layer, v);
  for (size_t i = 0; i < layer.size(); ++i) {
    const auto& units = layer[i].units;
    const bool whole = has_steps(units);
    if (!(level >= 0) || !std::isfinite(level) || (whole && level > 1)) {
      fail("the noise level {} is out of range; give 0 or more, and at most 1 for discrete units", level);
    }
    if (whole) {
      const auto local = generator_on(v.device(), generator);
      const auto redrawn = torch::rand({v.size(0), units.count()}, local, v.options()) < level;
      const auto fresh =
          units.discrete()
              ? states_from_codes(units, torch::randint(choices(units), redrawn.sizes(), local,
                                                        v.options().dtype(torch::kLong)))
                    .to(v.dtype())
              : (torch::rand(redrawn.sizes(), local, v.options()) * (blocks[i].amax(0) + 1)).floor();
      blocks[i] = torch::where(redrawn.repeat_interleave(units.states, 1), fresh, blocks[i]);
    } else {
      auto local = generator_on(v.device(), generator);
      const auto noise = level * torch::randn(blocks[i].sizes(), local, v.options());
      blocks[i] = has_domain(units) ? domain_of(units).perturbed(units, blocks[i], noise, local)
                                    : from_line(units, to_line(units, blocks[i]) + noise);
    }
  }
  return join_blocks(blocks);
}

}  // namespace harmonium
