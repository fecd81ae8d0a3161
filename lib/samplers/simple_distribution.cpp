#include <numbers>

#include "families/registry.hpp"
#include "harmonium/distribution.hpp"
#include "model/layer.hpp"
#include "samplers/mixtures.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// Discrete units as indicators of their states, and continuous ones on the real line.
Tensor coordinates(const Units& units, const Tensor& x) {
  if (units.discrete() && choices(units) > units.states) {
    const auto on = (x == 1).unflatten(1, {-1, units.states});
    return torch::cat({~on.any(2, true), on}, 2).flatten(1).to(x.dtype());
  }
  return to_line(units, x);
}

class SimpleDistribution : public Distribution {
 public:
  SimpleDistribution(const Layer& layer, const Batch& data);

  Tensor sample(int64_t rows, Generator& generator) const override;
  Tensor log_density(const Tensor& v) const override;
  NamedTensors state() const override;

 private:
  struct Part {
    Units units;
    Tensor centre;  // The mean; for discrete units, the log-probabilities [units, states]; for counts, η.
    Tensor factor;  // Lower triangular, of the covariance.
  };

  static Tensor field(const Part& part);
  static Tensor whitened(const Part& part, const Tensor& x);

  Layer layer_;
  std::vector<Part> parts_;
};

SimpleDistribution::SimpleDistribution(const Layer& layer, const Batch& data) : layer_(layer) {
  const auto count = data.values.size(0);
  const auto weights = data.weights.defined() ? data.weights.to(torch::kDouble)
                                              : data.values.new_ones({count}, torch::kDouble);
  const auto shares = weights / weights.sum();
  const auto blocks = split_blocks(layer, data.values);
  for (size_t i = 0; i < layer.size(); ++i) {
    const auto& units = layer[i].units;
    if (is_compact(units)) {
      parts_.push_back({units, data.values.new_zeros({units.width()}), {}});
      continue;
    }
    // Sums `term` of the rows' shares and coordinates, without converting all rows at once.
    const auto total = [&](const auto& term) {
      const auto chunk = std::max<int64_t>(500, (1 << 21) / units.width());
      Tensor sum;
      for (int64_t first = 0; first < count; first += chunk) {
        const auto part =
            term(shares.slice(0, first, first + chunk),
                 coordinates(units, blocks[i].slice(0, first, first + chunk)).to(torch::kDouble));
        sum = sum.defined() ? sum + part : part;
      }
      return sum;
    };
    const auto mean = total([](const Tensor& share, const Tensor& x) { return share.matmul(x); });
    if (units.discrete()) {
      // One extra row in each state leaves none impossible.
      const auto counts = mean.unflatten(0, {units.count(), -1}) * count + 1;
      parts_.push_back({units, (counts / counts.sum(1, true)).log().to(data.values.options()), {}});
      continue;
    }
    if (count_limit(units)) {
      parts_.push_back(
          {units, field_for_means(units, (mean * count + 0.5) / (count + 1)).to(data.values.options()), {}});
      continue;
    }
    if (has_base_measure(units))
      fail("no simple distribution is known on the support '{}' of block '{}'; use cd or sml", units.support,
           layer[i].name);
    // Likewise, one extra row's worth of variance in every direction keeps a few rows from giving a flat fit.
    auto covariance =
        total([&](const Tensor& share, const Tensor& x) { return ((x - mean).t() * share).mm(x - mean); });
    const auto variances = covariance.diagonal();
    const auto typical = variances.mean().item<double>();
    variances.add_((variances + 0.1 * (typical > 0 ? typical : 10)) / count);
    parts_.push_back({units, mean.to(data.values.options()),
                      torch::linalg_cholesky(covariance).contiguous().to(data.values.options())});
  }
}

Tensor SimpleDistribution::sample(int64_t rows, Generator& generator) const {
  auto local = generator_on(parts_.front().centre.device(), generator);
  std::vector<Tensor> blocks;
  for (const auto& [units, centre, factor] : parts_) {
    if (units.discrete()) {
      const auto codes = torch::multinomial(centre.exp(), rows, /*replacement=*/true, local).t();
      blocks.push_back(states_from_codes(units, codes).to(centre.dtype()).contiguous());
    } else if (count_limit(units)) {
      blocks.push_back(independent_units(units, centre.expand({rows, -1}))->sample(local));
    } else if (is_compact(units)) {
      blocks.push_back(
          domain_of(units).spread(units, Domain::Slice::whole(centre.expand({rows, -1})), local));
    } else {
      const auto x =
          torch::addmm(centre, torch::randn({rows, centre.size(0)}, local, centre.options()), factor.t());
      blocks.push_back(from_line(units, x));
    }
  }
  return join_blocks(blocks);
}

Tensor SimpleDistribution::field(const Part& part) {
  const auto& [units, centre, factor] = part;
  if (!units.discrete()) return units.counts() ? centre : torch::zeros_like(centre);
  if (choices(units) == units.states) return centre.flatten();
  return ((centre.slice(1, 1) - centre.slice(1, 0, 1)) / (1 - low_state(units))).flatten();
}

Tensor SimpleDistribution::whitened(const Part& part, const Tensor& x) {
  return torch::linalg_solve_triangular(part.factor.t(), coordinates(part.units, x) - part.centre,
                                        /*upper=*/true, /*left=*/false);
}

Tensor SimpleDistribution::log_density(const Tensor& v) const {
  auto total = torch::zeros({v.size(0)}, v.options());
  const auto blocks = split_blocks(layer_, v);
  for (size_t i = 0; i < parts_.size(); ++i) {
    const auto& part = parts_[i];
    if (part.units.discrete()) {
      total += blocks[i].mv(field(part));
      if (choices(part.units) > part.units.states)
        total += part.centre.select(1, 0).sum() - low_state(part.units) * field(part).sum();
    } else if (count_limit(part.units)) {
      total -=
          with_base_measure(independent_units(part.units, part.centre.unsqueeze(0))->log_normaliser().sum() -
                                blocks[i].mv(part.centre),
                            {{"", part.units}}, blocks[i]);
    } else if (is_compact(part.units)) {
      total -= domain_of(part.units).log_volume(part.units, Domain::Slice::whole(part.centre)).sum();
    } else {
      total -= 0.5 * (whitened(part, blocks[i]).square() + std::log(2 * std::numbers::pi)).sum(1) +
               part.factor.diagonal().log().sum();
      if (has_chart(part.units)) total -= log_slope(part.units, to_line(part.units, blocks[i])).sum(1);
    }
  }
  return total;
}

NamedTensors SimpleDistribution::state() const {
  NamedTensors tensors;
  for (size_t i = 0; i < parts_.size(); ++i) {
    tensors["centre" + std::to_string(i)] = parts_[i].centre;
    if (parts_[i].factor.defined()) tensors["factor" + std::to_string(i)] = parts_[i].factor;
  }
  return tensors;
}

}  // namespace
}  // namespace harmonium::detail

std::unique_ptr<harmonium::Distribution> harmonium::fit_distribution(const Layer& layer, const Batch& data) {
  return std::make_unique<detail::SimpleDistribution>(layer, data);
}
