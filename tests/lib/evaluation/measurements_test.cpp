#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

Path fixture(const std::string& name) { return source_folder() / "tests" / "fixtures" / name; }

}  // namespace

TEST_CASE("both classifiers agree with scikit-learn's") {
  const std::string kind = GENERATE("svm", "logistic");
  const auto expected = nlohmann::json::parse(detail::read_file(fixture("classes.json")))[kind];
  const auto data = load_data(fixture("classes.csv"), {.labels = "label"});
  const auto classifier = fit_classifier(data, {}, {kind, {0.02}});
  CHECK(absolute_error(classifier.weights.flatten(),
                       torch::tensor(expected["weights"].get<std::vector<double>>())) < 1e-5);
  CHECK(absolute_error(classifier.bias, torch::tensor(expected["bias"].get<std::vector<double>>())) < 1e-5);
  CHECK(std::abs(classifier.error(data).value - expected["error"].get<double>()) < 1e-12);
}

TEST_CASE("the classifier reaches its minimum on many features that are correlated or constant") {
  auto generator = make_generator(0);
  const auto causes = torch::randn({300, 5}, generator, torch::kDouble);
  Dataset data(10 * causes.mm(torch::randn({5, 600}, generator, torch::kDouble)) +
               torch::randn({300, 600}, generator, torch::kDouble));
  data.values.select(1, 7).fill_(3);
  data.labels = causes.slice(1, 0, 3).argmax(1);
  const auto fitted = fit_classifier(data, {}, {"logistic", {0.01}});
  const auto weights = fitted.weights.clone().requires_grad_();
  (torch::cross_entropy_loss(data.values.mm(weights) + fitted.bias, data.labels) +
   0.005 * weights.square().sum())
      .backward();
  CHECK(weights.grad().abs().max().item<double>() < 1e-4);  // from about 10, in the 500 iterations allowed
}

TEST_CASE("the classifier's penalty is chosen on the validation rows") {
  const auto [training, validation] = split(load_data(fixture("classes.csv"), {.labels = "label"}), 0.4, 0);
  const auto chosen = fit_classifier(training, validation, {"logistic", {1e6, 0.02}});
  CHECK(chosen.penalty == 0.02);
  CHECK(chosen.validation_error == chosen.error(validation).value);
  CHECK_THROWS_WITH(fit_classifier(training, {}), ContainsSubstring("no rows"));
  CHECK_THROWS_WITH(fit_classifier(training.values, validation), ContainsSubstring("--labels"));
}

TEST_CASE("text labels are matched by name between files") {
  const auto read = [](const char* text) {
    return load_data(Scratch().write("x.csv", text), {.labels = "kind"});
  };
  const auto classifier = fit_classifier(read("x,kind\n-1,cat\n1,dog\n"), {}, {.penalties = {0.1}});
  CHECK(classifier.error(read("x,kind\n1,dog\n2,dog\n")).value == 0);
  CHECK(classifier.error(read("x,kind\n-1,ant\n-1,cat\n")).value == 0.5);
}

TEST_CASE("redrawing bits has the error and the rise in free energy that theory gives") {
  const auto model = small_model("rbm", {}, 0);
  set_all(parameter(*model, "visible_bias"), -1);
  const auto zeros = torch::zeros({4000, 5});
  const auto results = denoise(*model, zeros, {.levels = {0.4}});
  REQUIRE(results.size() == 2);
  CHECK(std::abs(results[0].mse.value - 0.2) < 4 * results[0].mse.error);
  CHECK(std::abs(results[1].mse.value - std::pow(1 + std::exp(1), -2)) < 1e-12);
  const auto rise = novelty(*model, zeros, {.levels = {0.4}}).front().rise;
  CHECK(std::abs(rise.value - 5 * 0.2) < 4 * rise.error);
  CHECK(std::abs(rise.error / std::sqrt(5 * 0.2 * 0.8 / 4000) - 1) < 4 / std::sqrt(4000));
}

TEST_CASE("MAP denoising under a Gaussian model is the Wiener filter") {
  const auto model = small_model("grbm", {}, 0);
  const auto results = denoise(*model, random_visible(*model, 4000), {.levels = {0.5}, .peak = 10});
  const std::map<std::string, double> expected{{"noisy", 0.25}, {"reconstruction", 1}, {"map", 0.25 / 1.25}};
  REQUIRE(results.size() == 3);
  for (const auto& [level, method, mse, psnr] : results) {
    CHECK(std::abs(mse.value - expected.at(method)) < 4 * mse.error);
    CHECK(std::abs(psnr.value - 10 * std::log10(100 / expected.at(method))) < 4 * psnr.error);
  }
}

TEST_CASE("a fully visible model reconstructs each unit from the others") {
  const auto model = small_model("ising", {{"columns", 2}}, 0);
  set_all(parameter(*model, "J"), 0.7);
  const auto results = denoise(*model, torch::ones({3, 2}), {.levels = {0}});
  CHECK(std::abs(results.back().mse.value - std::pow(1 - std::tanh(0.7), 2)) < 1e-12);
}

TEST_CASE("another objective can be monitored during training") {
  const auto model = small_model("grbm");
  const auto data = random_visible(*model, 50);
  const auto last = train(*model, *make_objective("cd", *model), data,
                          {.epochs = 2, .monitors = {"sm"}, .validation = data})
                        .history.back()
                        .metrics;
  const auto direct = measure(*model, *make_objective("sm", *model), data);
  CHECK(last.at("validation_sm_loss") == direct.at("loss"));
  CHECK(last.at("validation_sm_curvature") == direct.at("curvature"));
}

}  // namespace harmonium::test
