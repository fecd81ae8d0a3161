#include "derive/posterior/own_statistics.hpp"

#include "derive/posterior/separate.hpp"
#include "families/by_quadrature.hpp"
#include "ir/calculus.hpp"
#include "ir/evaluate.hpp"
#include "ir/lower.hpp"
#include "model/supports.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

/// `node` as a function of any array in place of `source`, of which alone it is a function.
Function function_of(const std::shared_ptr<Program>& program, const Node* node, const Node* source) {
  return [=](const Tensor& x) {
    const auto rows = (x.numel() + source->width - 1) / source->width;
    const auto flat = x.flatten(),
               padded = torch::cat({flat, flat.slice(0, 0, 1).expand({rows * source->width - x.numel()})});
    Constants none{program, {}, x.options()};
    Evaluator evaluate(none, rows);
    evaluate.set(source, padded.view({rows, -1}));
    return evaluate(node).flatten().slice(0, 0, x.numel()).view(x.sizes());
  };
}

bool reads_only(const Node* node, const Node* source) {
  const auto below = nodes_under({node}, [&](const Node* part) { return part != source; });
  return std::ranges::none_of(below, [&](const Node* part) {
    return slot_of(*part) || (part->has_rows() && part->inputs != source->inputs);
  });
}

/// Those that are no linear function of the earlier ones. Empty if one differs from those only far out, as
/// relu(h − 500) does, or only by jumps: its coefficient could not be told from slopes at ordinary points.
std::vector<Function> independent(const std::vector<Function>& candidates, const Units& units) {
  const Differentiating enabled;
  const auto near = typical_points(units);
  const auto points = has_domain(units) || is_ordered(units)
                          ? near
                          : torch::logspace(0, 9, 7, 10, torch::kDouble).outer(near).flatten();
  const auto close = [&](const Tensor& x) { return x.slice(0, 0, near.size(0)); };
  std::vector basis{torch::ones_like(points) / std::sqrt(near.numel())};
  std::vector<Function> kept;
  std::vector<Tensor> slopes;
  for (const auto& candidate : candidates) {
    const auto x = variable(points), values = candidate(x);
    auto rest = values.detach(), size = rest.abs();
    for (int pass = 0; pass < 2; ++pass) {
      for (const auto& direction : basis) {
        rest = rest - direction * close(direction).dot(close(rest));
        size = size + direction.abs() * close(values.detach()).norm();
      }
    }
    if (!(close(rest).norm() > 1e-11 * close(values).norm()).item<bool>()) {
      if ((rest.abs() > 1e-6 * size).any().item<bool>()) return {};
      continue;
    }
    basis.push_back(rest / close(rest).norm());
    kept.push_back(candidate);
    const auto slope = close(derivative(values, x, false));
    slopes.push_back((slope / slope.norm()).nan_to_num(0));
  }
  return torch::linalg_svdvals(torch::stack(slopes)).min().item<double>() > 1e-11 ? kept
                                                                                  : std::vector<Function>();
}

std::shared_ptr<const Family> family_of(const Units& units, std::set<int64_t> powers,
                                        const std::vector<Function>& others) {
  powers.insert(1);
  std::vector<Function> candidates;
  if (is_angle(units)) {
    candidates = {[](const Tensor& x) { return x.cos(); }, [](const Tensor& x) { return x.sin(); }};
  } else {
    for (const auto k : powers)
      candidates.emplace_back([k](const Tensor& x) { return k == 1 ? x : x.pow(k); });
  }
  candidates.insert(candidates.end(), others.begin(), others.end());
  const auto functions = independent(candidates, units);
  if (functions.empty()) return nullptr;
  const auto statistics = [functions](const Tensor& x) {
    std::vector<Tensor> values;
    values.reserve(functions.size());
    for (const auto& function : functions) values.push_back(function(x));
    return values;
  };
  return family_with("its own potential, by quadrature", units, statistics);
}

}  // namespace

std::shared_ptr<const Family> family_of_powers(const Units& units, const std::set<int64_t>& powers) {
  return family_of(units, powers, {});
}

std::shared_ptr<const Family> family_from_energy(const Record& record, const Layer& hidden, size_t block) {
  const auto& units = hidden[block].units;
  const auto program = std::make_shared<Program>();
  std::vector inputs{program->input(record.values.front().shape[1])};
  for (const auto& each : hidden) inputs.push_back(program->input(each.units.width()));
  std::set<int64_t> powers;
  std::vector<Function> others;
  try {
    const auto own = inputs[1 + block].node->inputs;
    for (const auto& [node, weight] : summands_of(*program, lower(*program, record, inputs), own).weights) {
      const auto* source = source_of(node, own);
      if (source == nullptr) return nullptr;
      const auto polynomial = expand(*program, node, source);
      for (int64_t k = 2; k < std::ssize(polynomial); ++k) {
        if (!polynomial[k].is_zero()) powers.insert(k);
      }
      if (!polynomial.empty()) continue;
      if (!reads_only(node, source)) return nullptr;
      others.push_back(function_of(program, node, source));
    }
  } catch (const Obstacle&) {
    return nullptr;
  }
  return family_of(units, powers, others);
}

}  // namespace harmonium::detail
