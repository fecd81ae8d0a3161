#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"
#include "training/measure.hpp"

namespace harmonium::test {
namespace {

Tensor to_tensor(const nlohmann::json& values) {
  if (values.is_number()) return torch::full({}, values.get<double>(), torch::kDouble);
  std::vector<Tensor> parts;
  for (const auto& part : values) parts.push_back(to_tensor(part));
  return torch::stack(parts);
}

}  // namespace

TEST_CASE("losses, terms and gradients match the brute-force references") {
  const std::string name = GENERATE("rbm", "rbm-saturated", "grbm", "grbm-saturated", "mpot");
  const bool general = GENERATE(false, true);
  const auto type = GENERATE(torch::kDouble, torch::kFloat);
  const double tolerance = type == torch::kDouble ? 1e-9 : 1e-4;
  CAPTURE(name, general, type);

  const auto folder = source_folder() / "tests" / "reference" / name;
  const auto expected = nlohmann::json::parse(detail::read_file(folder / "expected.json"));
  const auto model = load_parameters(folder / "params.npz", expected.at("model")).model;
  model->to(type);
  model->force_general_path(general);
  const auto data = load_data(folder / "data.npy");
  CHECK(route(*model, name.starts_with("rbm") ? "flip_differences" : "score_terms")
            .starts_with(general ? "general" : "fast"));
  CHECK(relative_error(free_energy(*model, to_batch(*model, data).values),
                       to_tensor(expected.at("free_energy"))) < tolerance);
  if (expected.contains("log_z"))
    CHECK(relative_error(log_partition(*model), to_tensor(expected.at("log_z"))) < tolerance);

  for (const auto& [objective, result] : expected.at("objectives").items()) {
    CAPTURE(objective);
    model->zero_grad();
    const auto metrics = detail::start_and_measure(*model, *make_objective(objective, *model), data, 0,
                                                   detail::Pass::gradient);
    const double loss = result.at("loss");
    CHECK(std::abs(metrics.at("loss") - loss) < tolerance * std::abs(loss));
    for (const auto* term : {"error", "variance", "curvature"}) {
      if (objective == "sm")
        CHECK(std::abs(metrics.at(term) - expected.at(term).get<double>()) < tolerance * std::abs(loss));
    }
    std::vector<Tensor> actual;
    std::vector<Tensor> wanted;
    for (const auto& [key, values] : result.at("gradient").items()) {
      wanted.push_back(to_tensor(values).flatten());
      const auto gradient = parameter(*model, key).grad();
      actual.push_back(gradient.defined() ? gradient.flatten() : torch::zeros_like(wanted.back()));
    }
    CHECK(relative_error(torch::cat(actual), torch::cat(wanted)) < tolerance);
  }
}

}  // namespace harmonium::test
