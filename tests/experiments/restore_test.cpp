#include "files/experts.hpp"
#include "files/npy.hpp"
#include "files/png.hpp"
#include "harmonium/restoration.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// Independent pixels of mean 100 and deviation 20, seen by the model after division by 50.
SavedModel white_prior(const std::string& name, double training_noise) {
  const Options options{{"shape", "6,6"}, {"hidden", 2}};
  SavedModel saved{name, options, make_model(name, options),
                   Preprocessing({{"divide", {{"by", 50}}}}, {6, 6}), training_noise / 50};
  saved.model->to(torch::kDouble);
  set_all(parameter(*saved.model, "W"), 0);
  set_all(parameter(*saved.model, "visible_bias"), 2);
  set_all(parameter(*saved.model, "log_sigma"), std::log(std::hypot(20, training_noise) / 50));
  return saved;
}

/// Smooth pictures of bytes' range, [count, height, width].
Tensor waves(int64_t count, int64_t height, int64_t width) {
  const auto rates = 0.25 * torch::randn({2, count, 1, 1}, make_generator(count));
  return 128 + 80 * (rates[0] * torch::arange(height).unsqueeze(1) + rates[1] * torch::arange(width)).sin();
}

double rms_error(const Tensor& a, const Tensor& b) { return (a - b).square().mean().sqrt().item<double>(); }

Tensor read_npy(const std::string& file) { return detail::parse_npy(detail::read_file(file)); }

}  // namespace

TEST_CASE("restoring gives the Gaussian posterior mean, in tiles of either kind and at any size") {
  const auto saved = white_prior(GENERATE("conv-grbm", "grbm"), GENERATE(0.0, 10.0, 15.0));
  const auto [height, width] = GENERATE(std::pair(1, 3), std::pair(17, 41));
  const auto noisy = waves(2, height, width).unsqueeze(1).to(torch::kDouble);
  const auto expected = 100 + (noisy - 100) * 400 / (400 + 225);
  CHECK(absolute_error(harmonium::restore(saved, noisy, {}, {.noise = 15}), expected) < 0.01);
}

TEST_CASE("tiles of a large picture leave no seams") {
  const Options options{{"shape", "8,8"}, {"hidden", "3,3"}};
  const SavedModel saved{"conv-net", options, small_model("conv-net", options), Preprocessing({}, {8, 8}),
                         0.5};
  const auto whole = small_model("conv-net", {{"shape", "170,330"}, {"hidden", "3,3"}});
  const auto noisy = torch::randn({1, 1, 170, 330}, make_generator(0), torch::kDouble);
  const auto expected = noisy + 0.25 * score(*whole, noisy.flatten(1)).view(noisy.sizes());
  CHECK(absolute_error(harmonium::restore(saved, noisy, {}, {.noise = 0.5}), expected) < 1e-3);
}

TEST_CASE("a model trained on patches denoises and inpaints whole pictures") {
  const Scratch scratch;
  const auto clean = waves(2, 30, 45);
  const auto noisy = clean + 25 * torch::randn(clean.sizes(), make_generator(1));
  run({"train", "--config", source_folder() / "experiments/recipes/denoiser.toml", "--data",
       scratch.write("waves.npy", detail::format_npy(waves(50, 32, 32))), "--patches", "12", "--patch-count",
       "6000", "--hidden", "8,8", "--out", scratch / "run"})
      .ok();
  const auto restore = [&](const std::string& data, const std::string& out, const Words& more) {
    Words words{"restore", "--params",   scratch / "run/model.safetensors", "--data", data,
                "--out",   scratch / out};
    words.insert(words.end(), more.begin(), more.end());
    return run(words);
  };
  const auto array = scratch.write("noisy.npy", detail::format_npy(noisy));
  restore(array, "restored.npy", {"--noise", "25"}).ok();
  const auto restored = read_npy(scratch / "restored.npy");
  REQUIRE(restored.sizes() == clean.sizes());
  CHECK(rms_error(restored, clean) < 15);
  const auto milder = scratch.save("milder.npy", torch::lerp(clean, noisy, 0.6));
  restore(milder, "milder-restored.npy", {"--noise", "15"}).ok();
  CHECK(rms_error(read_npy(scratch / "milder-restored.npy"), clean) < rms_error(restored, clean));

  const auto picture =
      scratch.write("noisy.png", detail::format_png(noisy.slice(0, 0, 1).round().clamp(0, 255)));
  restore(picture, "restored.png", {"--noise", "25"}).ok();
  CHECK(rms_error(detail::parse_png(detail::read_file(scratch / "restored.png")), restored[0]) < 2);

  const auto gaps = torch::rand({30, 45}, make_generator(2)) < 0.3;
  const auto holed = scratch.write("holed.npy", detail::format_npy(clean.masked_fill(gaps, NAN)));
  const auto mask = scratch.write("mask.png", detail::format_png(255 * gaps.unsqueeze(0)));
  restore(holed, "filled.npy", {"--mask", mask}).ok();
  const auto filled = read_npy(scratch / "filled.npy");
  CHECK(filled.masked_fill(gaps, 0).equal(clean.masked_fill(gaps, 0)));
  CHECK(rms_error(filled, clean) < 8);

  CHECK_THAT(restore(holed, "x.npy", {"--noise", "25"}).err,
             ContainsSubstring("mark those pixels with --mask"));
  CHECK_THAT(restore(array, "blind.npy", {}).ok().out, ContainsSubstring("the noise was estimated as 2"));
  CHECK(rms_error(read_npy(scratch / "blind.npy"), clean) < 15);
  CHECK_THAT(restore(array, "x.npy", {"--noise", "0"}).err, ContainsSubstring("--noise"));
  CHECK_THAT(restore(array, "x.npy", {"--draw"}).err, ContainsSubstring("levels"));
  CHECK_THAT(restore(array, "x.png", {"--noise", "25"}).err, ContainsSubstring("FILE.npy"));
  CHECK_THAT(restore(array, "x.npy", {"--mask", scratch / "waves.npy"}).err,
             ContainsSubstring("one mask of their size"));

  run({"report", scratch / "run", "--skip", "samples,loglik,losses,denoise,novelty,terms", "--out",
       scratch / "report.html"})
      .ok();
  CHECK_THAT(detail::read_file(scratch / "report.html"), ContainsSubstring("Noisy, restored and clean"));
}

TEST_CASE("one model over levels removes weak and strong noise that it is not told of") {
  const Scratch scratch;
  run({"train", "--config", source_folder() / "experiments/recipes/blind-denoiser.toml", "--data",
       scratch.save("waves.npy", waves(50, 32, 32)), "--patches", "16", "--patch-count", "6000", "--hidden",
       "8,8", "--out", scratch / "run"})
      .ok();
  const auto clean = waves(2, 50, 61);
  for (const double noise : {12.0, 50.0}) {
    const auto noisy = clean + noise * torch::randn(clean.sizes(), make_generator(1));
    run({"restore", "--params", scratch / "run", "--data", scratch.save("noisy.npy", noisy), "--out",
         scratch / "restored.npy"})
        .ok();
    CHECK(rms_error(read_npy(scratch / "restored.npy"), clean) < 0.6 * noise);
  }
}

TEST_CASE("a field of experts is read by its taps' offsets") {
  const auto experts = detail::parse_experts("2 1\r\n0 0 1 1\r\n0 1 0 1\r\n0.5\r\n1 2 3 -6\r\n");
  CHECK(experts.filters.equal(torch::tensor({1.0, 3.0, 2.0, -6.0}, torch::kDouble).view({1, 2, 2})));
  CHECK_THROWS_WITH(detail::parse_experts("2 1 0 0 1 1"), ContainsSubstring("take 15 numbers"));

  const Scratch scratch;
  const auto v = waves(3, 6, 6).to(torch::kDouble);
  run({"novelty", "--params", scratch.write("one.foe", "2 1 0 0 1 1 0 1 0 1 0.5 1 2 3 -6"), "--data",
       scratch.write("v.npy", detail::format_npy(v)), "--levels", "0", "--out", scratch / "F.npy"})
      .ok();
  const auto responses = torch::conv2d(v.unsqueeze(1), experts.filters.unsqueeze(1));
  CHECK(relative_error(read_npy(scratch / "F.npy"), 0.5 * (0.5 * responses.square()).log1p().sum({1, 2, 3})) <
        1e-6);
}

TEST_CASE("patches can be made grey and turned") {
  const auto picture = torch::arange(25, torch::kDouble).view({1, 1, 5, 5}).expand({1, 3, 5, 5});
  const Dataset data(picture.contiguous());
  const auto patches =
      Preprocessing::fit(data, {.patches = 4, .patch_count = 400, .grey = true, .augment = true}).apply(data);
  REQUIRE(patches.shape == std::vector<int64_t>{4, 4});
  // The slopes down and across tell the eight turns apart.
  const auto slopes = patches.values.index_select(1, torch::tensor({1, 4})) - patches.values.slice(1, 0, 1);
  CHECK(std::get<0>(torch::unique_dim(slopes.round(), 0)).size(0) == 8);
}

}  // namespace harmonium::test
