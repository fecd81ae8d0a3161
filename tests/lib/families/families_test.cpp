#include "families/registry.hpp"
#include "support/models.hpp"

namespace harmonium::test {

TEST_CASE("each family's samples have its own moments") {
  struct Case {
    std::string support;
    size_t family;
    std::vector<std::vector<double>> natural;
    int64_t states = 1;
  };
  const auto example = GENERATE(
      Case{"binary", 0, {{-2, 0.3}}}, Case{"spin", 0, {{-1, 0.3}}}, Case{"one-hot", 0, {{-1, 0.3, 1}}, 3},
      Case{"real", 0, {{-1, 3}, {-0.2, -4}}}, Case{"positive", 0, {{-1, -3}, {-0.7, 4}}},
      Case{"positive", 1, {{-300, -22, -6, -1, 0, 2, 50}, {-0.5}}},
      Case{"real", 1, {{-1, 0.5, 3}, {-0.3}, {1.5, -2, 0}, {-1}}}, Case{"count from 0", 0, {{-2, 0.5, 5}}},
      Case{"count from 0 to 7", 0, {{-2, 0.5}}});
  const auto family = detail::families_for({example.support, {}}, /*hidden=*/true).at(example.family);
  CAPTURE(family->name());
  std::vector<Tensor> natural;
  for (const auto& eta : example.natural) natural.push_back(torch::tensor(eta, torch::kDouble).unsqueeze(0));
  const auto exact = family->conditional(natural, example.states);
  natural[0] = natural[0].expand({40'000, -1});
  auto generator = make_generator(0);
  const auto statistics = family->statistics(family->conditional(natural, example.states)->sample(generator));
  for (int64_t s = 0; s < std::ssize(statistics); ++s)
    CHECK(z_score(statistics[s], exact->expected_statistic(s)) < 4.5);
}

TEST_CASE("generators differ in the high bits of their seeds") {
  CHECK(
      !torch::rand({4}, make_generator(1)).equal(torch::rand({4}, make_generator(1 + (uint64_t{1} << 40U)))));
}

}  // namespace harmonium::test
