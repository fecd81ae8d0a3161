#include "support/models.hpp"

namespace harmonium::test {
namespace {

Tensor correlated() {
  return 5 + torch::randn({400, 4}, make_generator(0), torch::kDouble)
                 .mm(torch::randn({4, 4}, make_generator(1), torch::kDouble));
}

}  // namespace

TEST_CASE("whitening gives the identity covariance, and can be undone") {
  const auto raw = correlated();
  const std::string kind = GENERATE("pca", "zca");
  const auto fitted = Preprocessing::fit(raw, {.divide = 3, .standardise = true, .whiten = kind});
  const auto white = fitted.apply(raw).values;
  CHECK(absolute_error(white.t().mm(white) / 400, torch::eye(4)) < 1e-9);
  CHECK(absolute_error(fitted.invert(white), raw) < 1e-9);
  const auto matrix = fitted.steps().back().arrays.at("forward");
  CHECK((absolute_error(matrix, matrix.t()) < 1e-9) == (kind == "zca"));
}

TEST_CASE("PCA keeps the strongest directions, and refuses more than there are") {
  const auto raw = correlated();
  const auto fitted = Preprocessing::fit(raw, {.whiten = "pca", .components = 2});
  const auto lost = (fitted.invert(fitted.apply(raw).values) - raw).square().sum();
  CHECK(relative_error(lost, torch::linalg_svdvals(raw - raw.mean(0)).slice(0, 2).square().sum()) < 1e-9);
  CHECK_THROWS_WITH(Preprocessing::fit(raw.repeat({1, 2}), {.whiten = "pca", .components = 5}),
                    ContainsSubstring("only 4 directions"));
}

TEST_CASE("binarising by threshold and at random") {
  const auto bytes = torch::tensor({{0, 127, 128, 255}}, torch::kByte);
  const auto threshold = Preprocessing::fit(bytes, {.binarise = "middle", .spins = true});
  CHECK(threshold.apply(bytes).values.equal(torch::tensor({{-1, -1, 1, 1}}, torch::kFloat)));
  CHECK_THROWS_WITH(threshold.apply(bytes > 127), ContainsSubstring("--preprocessed"));
  const auto drawn = Preprocessing::fit(bytes, {.binarise = "random"})
                         .apply(torch::full({5000, 4}, 51, torch::kByte))
                         .values;
  CHECK(z_score(drawn.to(torch::kDouble), torch::tensor(0.2)) < 4.5);
}

TEST_CASE("patches are windows of the pictures, from every place") {
  const auto picture = torch::arange(3 * 4 * 5).view({1, 3, 4, 5});
  const auto patches = Preprocessing::fit(picture, {.patches = 2, .patch_count = 500}).apply(picture);
  CHECK(patches.shape == std::vector<int64_t>{3, 2, 2});
  const auto corners = patches.values.slice(1, 0, 1);
  CHECK((patches.values - corners == picture.slice(2, 0, 2).slice(3, 0, 2).flatten()).all().item<bool>());
  CHECK(corners.flatten().bincount().count_nonzero().item<int64_t>() == 3 * 4);
}

TEST_CASE("a split is seeded, and keeps each row once with its label") {
  Dataset data(torch::arange(50));
  data.labels = torch::arange(50);
  const auto [rest, held_out] = split(data, 0.2, 3);
  CHECK(held_out.rows() == 10);
  CHECK(held_out.values.flatten().equal(held_out.labels));
  CHECK(std::get<0>(torch::cat({rest.labels, held_out.labels}).sort()).equal(data.labels));
  CHECK(split(data, 0.2, 3).second.values.equal(held_out.values));
  CHECK(!split(data, 0.2, 4).second.values.equal(held_out.values));
}

}  // namespace harmonium::test
