#include "commands.hpp"
#include "files/npy.hpp"
#include "harmonium/registry.hpp"
#include "inputs.hpp"
#include "training/measure.hpp"

namespace harmonium::cli {

Outcome loss_command(const Arguments& arguments) {
  const bool wants_gradient = !arguments.gradient.empty();
  if (wants_gradient) require_extension("--gradient", arguments.gradient, {".npz"});
  auto saved = open_model(arguments);
  auto& model = *saved.model;
  const auto objective = make_objective(arguments.objective, model, arguments.objective_options);
  const auto data = preprocess_for(saved, arguments, load_data(arguments.data, arguments.reading));
  auto terms = detail::start_and_measure(model, *objective, data, arguments.seed,
                                         wants_gradient ? detail::Pass::gradient : detail::Pass::value);
  const auto loss = terms.extract("loss").mapped();
  if (!std::isfinite(loss)) detail::fail("the loss is {}: it overflows the type; try --dtype float64", loss);

  if (wants_gradient) {
    NamedTensors gradients;
    for (const auto& item : model.named_parameters()) {
      gradients[item.key()] =
          item.value().grad().defined() ? item.value().grad() : torch::zeros_like(item.value());
    }
    detail::write_file(arguments.gradient, detail::format_npz(gradients));
  }
  auto text = fmt::format("loss {:.10g}\n", loss);
  for (const auto& [name, value] : terms) text += fmt::format("  {} {:.10g}\n", name, value);
  return {{{"loss", loss}, {"terms", terms}, {"rows", data.rows()}}, text};
}

}  // namespace harmonium::cli
