#include "derive/batch_checks.hpp"

#include <torch/utils.h>

#include "derive/parameter_copy.hpp"
#include "derive/probe.hpp"
#include "derive/score/slopes.hpp"
#include "model/layer.hpp"
#include "model/naming.hpp"
#include "util/autograd.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {
namespace {

enum Test : uint8_t { first_derivative = 1, second_derivative, hidden_conditional, visible_conditional };

std::vector<std::vector<Fit>> as_only_choices(const std::vector<Fit>& fits) {
  std::vector<std::vector<Fit>> choices;
  choices.reserve(fits.size());
  for (const auto& fit : fits) choices.push_back({fit});
  return choices;
}

}  // namespace

void BatchChecks::once(int test, bool needed, const Tensor& batch, const std::function<void()>& run) {
  if (!needed || !done_.insert(test).second) return;
  const Unrecorded unrecorded;
  const Inspecting inspecting;
  const Differentiating outside_inference;
  const torch::NoGradGuard no_gradients;
  const CheckTiming unchecked(nullptr);  // The tests stray from the data.
  auto& model = general_.energy().model();
  auto* ground = analysis_.plan && batch.numel() > 0 ? &analysis_.tested[test] : nullptr;
  if (ground != nullptr && ground->covers(model, batch)) return;
  {
    const ScopedParameterCopy parameter_copy(model, analysis_.probe_type);
    naming_model(model, run);
  }
  if (ground != nullptr) ground->add(model, batch);
}

void BatchChecks::hidden_given(const Tensor& v) {
  once(hidden_conditional, analysis_.structure.unsettled || analysis_.structure.hidden.unsettled, v, [&] {
    Probe tests(general_.energy(), analysis_.numbers_per_row, v);
    tests.require_separate_rows();
    tests.fit_hidden(as_only_choices(analysis_.hidden));
  });
}

void BatchChecks::visible_given(const Tensor& h) {
  once(visible_conditional, analysis_.structure.visible.unsettled, h, [&] {
    Probe(general_.energy(), analysis_.numbers_per_row, {}, h)
        .fit_visible(as_only_choices(analysis_.visible));
  });
}

void BatchChecks::derivatives(const Tensor& v, int order) {
  once(order == 1 ? first_derivative : second_derivative,
       analysis_.structure.unsettled || analysis_.structure.smoothness.unsettled, v, [&] {
         const auto rows = ordinary(v).detach().to(analysis_.probe_type);
         const auto& model = general_.energy().model();
         const auto potential = [&](const Tensor& x) {
           if (!analysis_.layers) return general_.free_energy(x);
           auto h = sample_states(model, 1).h;
           for (auto& block : h) block = block.repeat({x.size(0), 1});
           return general_.energy()(x, h);
         };
         const SlopeCheck check{potential, rows, random_direction(model, rows), analysis_.rows_alike};
         if (order == 2 && !model.is_assumed_smooth()) require_no_kink(check);
         order == 1 ? require_true_slope(check) : require_true_curvature(check);
       });
}

}  // namespace harmonium::detail
