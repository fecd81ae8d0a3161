#include "derive/flips/pairwise.hpp"

#include "capture/record.hpp"
#include "families/forms.hpp"
#include "util/fail.hpp"
#include "util/thresholds.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {

std::shared_ptr<CompiledFunction> PairwiseFlips::compile(const std::vector<bool>& moving,
                                                         int64_t moves) const {
  const auto program = std::make_shared<Program>();
  const auto units = block_.units.width();
  std::vector inputs{program->argument(true, 1, moves)};
  const auto signs = program->gather(program->transpose(inputs.front()), Index(units, 0));
  std::vector<Expr> before, after;
  for (const bool moved : moving) {
    after.push_back(before.emplace_back(inputs.emplace_back(program->argument(true, 1, units))));
    if (moved)
      after.back() =
          program->add(after.back(),
                       program->multiply(signs, inputs.emplace_back(program->argument(false, moves, units))));
  }
  const auto forms = family_forms(*program, family_, block_, after);
  const auto change = forms.log_normaliser - family_forms(*program, family_, block_, before).log_normaliser;
  for (const auto* node : nodes_under({change})) {
    if (node->op->role(*node) == OpRole::call && node->as<Pointwise>() == nullptr) return nullptr;
  }
  // The second output counts the values that must be positive and are not.
  auto faults = change.filled(0);
  for (const auto& requirement : forms.requirements)
    faults = faults + (1 - change.with(requirement.value).call("sign"));
  const auto by_move = [&](const Var& x) {
    return program->transpose(program->repeat(x.sum(), true, moves));
  };
  return std::make_shared<CompiledFunction>(
      program, inputs, std::vector<Output>{{by_move(change)}, {.value = by_move(faults), .detached = true}});
}

Tensor PairwiseFlips::operator()(const std::vector<Tensor>& natural, const std::vector<Tensor>& steps,
                                 const Tensor& signs) {
  // Without a tape, LibTorch's operations would store every term.
  if (block_.units.states > 1 || !kernels_allowed() || is_recording()) return {};
  std::vector<bool> moving;
  std::vector inputs{signs};
  for (size_t s = 0; s < natural.size(); ++s) {
    moving.push_back(steps[s].defined());
    inputs.push_back(natural[s].expand({signs.size(0), -1}));
    if (moving.back()) inputs.push_back(steps[s].contiguous());
  }
  const std::pair key(moving, signs.size(1));
  if (!compiled_.contains(key)) compiled_[key] = compile(moving, signs.size(1));
  if (!compiled_[key]) return {};
  Constants none{nullptr, {}, signs.options()};
  const auto outputs = (*compiled_[key])(none, inputs);
  check_value(Extreme::greatest, outputs[1], [name = family_->name(), block = block_.name](double faults) {
    if (faults > 0)
      fail(
          "the {} conditional of block '{}' cannot be normalised after some unit flips; its rate or "
          "precision must stay positive",
          name, block);
  });
  return outputs[0];
}

}  // namespace harmonium::detail
