#include "harmonium/harmonium.hpp"
#include "model/layer.hpp"
#include "support/models.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {

TEST_CASE("the paths agree at sizes where discrete units take their own kernels") {
  const auto [name, options] =
      GENERATE(std::tuple<std::string, Options>("rbm", {{"columns", 37}, {"hidden", 29}}),
               std::tuple<std::string, Options>("ising", {{"columns", 37}}),
               std::tuple<std::string, Options>("potts", {{"columns", 11}, {"states", 3}}));
  CAPTURE(name);
  const auto model = make_model(name, options);
  model->to(torch::kDouble);
  auto generator = make_generator(9);
  for (const auto& parameter : model->parameters()) parameter.detach().normal_(0, 0.3, generator);
  const auto v = detail::random_states(model->visible_layer(), 27, model->tensor_options(), generator);
  const auto results = [&] {
    const auto values = torch::cat({flip_differences(*model, v), free_energy(*model, v).unsqueeze(1)}, 1);
    auto all = detail::derivatives(values.sin(), model->parameters(), false);
    all.push_back(values);
    return all;
  };
  REQUIRE(explain(*model).routes.at("flip_differences").path == "fast");
  const auto fast = results();
  model->force_general_path();
  const auto general = results();
  for (size_t i = 0; i < fast.size(); ++i) CHECK(absolute_error(fast[i], general[i]) < 1e-10);
}

}  // namespace harmonium::test
