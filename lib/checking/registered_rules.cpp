// A registered operation's rule against finite differences of its value, where the energy calls it.
#include <torch/utils.h>

#include "capture/inspect.hpp"
#include "capture/registered_operations.hpp"
#include "checking/checks.hpp"
#include "derive/energy.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

using Function = std::function<Tensor(const std::vector<Tensor>& operands)>;

/// The derivative by operand k, as the library takes it.
Function slope_of(const Function& f, size_t k) {
  return [f, k](std::vector<Tensor> x) {
    x[k] = variable(x[k]);
    return derivative(f(x), x[k], true);
  };
}

/// Score matching's gradient takes three derivatives. Each is held against differences of the one before.
void compare_slopes(const std::string& name, const Function& f, const std::vector<Tensor>& x, int order,
                    int highest, Finding& finding) {
  constexpr double step = 1e-5;
  for (size_t k = 0; k < x.size(); ++k) {
    const auto difference = [&](double size) {
      auto up = x, down = x;
      up[k] = x[k] + size;
      down[k] = x[k] - size;
      return (f(up) - f(down)).detach() / (2 * size);
    };
    const auto near = difference(step), far = difference(2 * step), slope = slope_of(f, k)(x).detach();
    const auto known = near.isfinite() & far.isfinite();
    const auto kept = [&](const Tensor& y) { return torch::where(known, y, 0); };
    finding.compare(fmt::format("derivative {} of '{}'", order, name), kept(slope), kept(near),
                    std::max(1.0, kept(near).abs().max().item<double>()), kept(near - far).abs());
    if (order < highest) compare_slopes(name, slope_of(f, k), x, order + 1, highest, finding);
  }
}

}  // namespace

Finding check_registered_rules(Model& model, const Tensor& v, const Tensor& h) {
  const auto record = Energy(model, 0).record(v, split_blocks(model.hidden_layer(), h));
  const Differentiating enabled;
  Finding finding;
  for (const auto& operation : record.operations) {
    if (registered_rule(operation.name) == nullptr) continue;
    const auto f = [&](const std::vector<Tensor>& x) {
      return operation.handle.typed<Tensor(at::TensorList)>().call(x);
    };
    std::vector<Tensor> all, last;
    for (const auto id : operands_of(operation)) {
      all.push_back(record.values[id].tensor.detach().contiguous());
      last.push_back(all.back().flatten().slice(0, -1).view(std::vector<int64_t>(all.back().dim(), 1)));
    }
    finding.compare(fmt::format("'{}' of one entry alone", operation.name), f(last).flatten(),
                    f(all).flatten().slice(0, -1));
    compare_slopes(operation.name, f, all, 1, !all_units(model.visible_layer(), has_steps) ? 3 : 1, finding);
  }
  return finding;
}

}  // namespace harmonium::detail
