#include "support/models.hpp"

#include <random>

#include "derive/enumerate.hpp"
#include "model/layer.hpp"
#include "registry/trial_options.hpp"

namespace harmonium::test {

Custom::Custom(const std::vector<Units>& visible_units, const std::vector<Units>& hidden_units,
               const Shapes& shapes, Energy energy)
    : energy_(std::move(energy)) {
  for (char name = 'v'; const auto& units : visible_units) visible(std::string(1, name++), units);
  for (char name = 'h'; const auto& units : hidden_units) hidden(std::string(1, name--), units);
  auto generator = make_generator(7);
  for (const auto& [name, shape] : shapes)
    register_parameter(name, 0.5 * torch::randn(shape, generator, torch::kDouble));
}

std::shared_ptr<Model> small_model(const std::string& name, const Options& options, double size) {
  torch::manual_seed(0);
  auto model = make_model(name, detail::small_options(name, options));
  model->to(torch::kDouble);
  const torch::NoGradGuard no_gradients;
  for (const auto& values : model->parameters()) values.normal_(0, size);
  model->constrain();
  return model;
}

Tensor parameter(const Model& model, const std::string& name) { return model.named_parameters()[name]; }
void set_values(const Tensor& parameter, const Tensor& values) { parameter.detach().copy_(values); }
void set_all(const Tensor& parameter, double value) { parameter.detach().fill_(value); }

Tensor random_visible(const Model& model, int64_t rows, uint64_t seed) {
  auto generator = make_generator(seed);
  return detail::random_states(model.visible_layer(), rows, model.tensor_options(), generator);
}

Tensor all_states(const Layer& layer) {
  return detail::enumerate_states(layer, 0, detail::state_count(layer), torch::kDouble);
}

Tensor exact_probabilities(Model& model) {
  const torch::NoGradGuard no_gradients;
  const auto v = all_states(model.visible_layer());
  const auto h = all_states(model.hidden_layer());
  const auto energies =
      model.energy(v.repeat_interleave(h.size(0), 0), Hidden(model.hidden_layer(), h.repeat({v.size(0), 1})));
  return (-energies).softmax(0).view({v.size(0), -1}).sum(1);
}

double absolute_error(const Tensor& actual, const Tensor& expected) {
  return (actual.to(torch::kDouble) - expected.to(torch::kDouble)).abs().max().item<double>();
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  return absolute_error(actual, expected) / expected.abs().max().item<double>();
}

double z_score(const Tensor& samples, const Tensor& expected) {
  return ((samples.mean(0) - expected).abs() / (samples.var(0) / samples.size(0)).sqrt())
      .max()
      .item<double>();
}

std::vector<detail::Threshold> random_thresholds(uint64_t seed, std::string& names) {
  std::mt19937_64 engine(~seed);
  std::vector<detail::Threshold> chosen;
  for (const auto& [which, entry] : detail::threshold_table()) {
    if (engine() % (entry.regime == detail::ThresholdEntry::Regime::large ? 2 : 8) != 0) continue;
    chosen.push_back(which);
    names += std::string(entry.name) + " ";
  }
  return chosen;
}

uint64_t setting(const char* name, uint64_t otherwise) {
  const auto* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

std::string route(Model& model, const std::string& quantity) {
  const auto found = explain(model).routes.at(quantity);
  return found.reason.empty() ? found.path : found.path + ": " + found.reason;
}

}  // namespace harmonium::test
