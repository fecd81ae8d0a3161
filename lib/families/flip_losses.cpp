#include "harmonium/flip_losses.hpp"

#include "compile/function.hpp"
#include "ir/var.hpp"

namespace harmonium::detail {
namespace {

/// A formula in each entry of a tensor.
class Elementwise {
 public:
  explicit Elementwise(Var (*formula)(const Var&)) {
    const auto program = std::make_shared<Program>();
    const Var x{program.get(), program->input(1)};
    function_ =
        std::make_shared<CompiledFunction>(program, std::vector{x.expr}, std::vector<Output>{{formula(x)}});
  }

  Tensor operator()(const Tensor& x) const {
    Constants none{nullptr, {}, x.options()};
    return (*function_)(none, {x.reshape({-1, 1})})[0].view(x.sizes());
  }

 private:
  std::shared_ptr<CompiledFunction> function_;
};

}  // namespace

Tensor logarithmic_flip_loss(const Tensor& log_u) {
  static const Elementwise loss([](const Var& x) { return (-x).softplus(); });
  return loss(log_u);
}

Tensor squared_flip_loss(const Tensor& log_u) {
  // The derivative of sigmoid(−x)² would be found from y(1 − y), which has no digits left near y = 1.
  static const Elementwise loss([](const Var& x) { return (-2 * x.softplus()).call("exp"); });
  return loss(log_u);
}

}  // namespace harmonium::detail
