#include <torch/utils.h>

#include <harmonium/autoencoder_module.hpp>
#include <harmonium/formulas.hpp>

#include "files/safetensors.hpp"
#include "model/cache.hpp"
#include "model/layer.hpp"
#include "support/files.hpp"
#include "support/models.hpp"
#include "support/random_architecture.hpp"
#include "support/random_energy.hpp"

namespace harmonium::test {
namespace {

/// Exports, each with the library's values, for one run of Python.
class Exports {
 public:
  /// Expects every function that the library has a fast path for. `raw` is what the steps take.
  void add(const std::string& name, const SavedModel& saved, const Tensor& raw = {}) {
    const torch::NoGradGuard no_gradients;
    auto& model = *saved.model;
    detail::ModelCache::of(model)->force_fast_path = true;
    const bool stack = dynamic_cast<const Autoencoder*>(&model) != nullptr;
    const auto fast = [&](const char* quantity) { return !stack && route(model, quantity) == "fast"; };
    if (!stack && !fast("free_energy")) return;
    const auto v = raw.defined() ? to_batch(model, saved.preprocessing.apply(Dataset(raw))).values
                                 : random_visible(model, 4);
    detail::TensorFile file{detail::named_state(model), {}};
    for (size_t i = 0; const auto& step : saved.preprocessing.steps()) {
      for (const auto& [key, array] : step.arrays)
        file.tensors[fmt::format("preprocessing/{}/{}", i, key)] = array;
      ++i;
    }
    const auto expect = [&](const std::string& function, const Tensor& values) {
      if (values.isfinite().all().item<bool>()) file.tensors["expected/" + function] = values;
    };
    file.tensors["test/v"] = raw.defined() ? raw : v;
    if (!stack) expect("free_energy", free_energy(model, v));
    // The terms under a domain's metric have no formulas.
    const auto has_metric = [](const Block& block) {
      return detail::has_domain(block.units) && !detail::is_angle(block.units);
    };
    if (fast("score_terms") && std::ranges::none_of(model.visible_layer(), has_metric)) {
      const auto [error, variance, curvature] = score_terms(model, v);
      expect("score_terms", torch::stack({error, variance, curvature}, 1));
    }
    if (!model.hidden_layer().empty()) {
      const auto h = file.tensors["test/h"] = encode(model, v);
      expect("encode", h);
      try {
        if (stack || route(model, "visible_given").starts_with("refused") || fast("visible_given"))
          expect("decode", saved.preprocessing.invert(decode(model, h)));
      } catch (const Error& error) {
        CAPTURE(error.what());  // There is no decoder to export.
      }
    }
    folder_.write(name + ".py", formulas_as_python(saved));
    folder_.write(name + ".safetensors", detail::format_safetensors(file));
  }

  void add(const std::string& name, Model& model) {
    add(name, {name, {}, {std::shared_ptr<void>(), &model}});
  }

  /// Returns how many functions were compared.
  size_t compare() const {
    const auto* path = std::getenv("PATH");
    const auto finished =
        Process({"python3", "-B", source_folder() / "tests/lib/formulas/compare_exports.py", folder_ / "."},
                {fmt::format("PATH={}", path == nullptr ? "" : path)}, "/usr/bin/env")
            .wait();
    if (finished.status == 77 || finished.status == 127)
      SKIP("this needs Python with PyTorch and safetensors");
    const auto errors = finished.json();
    for (const auto& [function, error] : errors.items()) {
      CAPTURE(function, error.dump());
      CHECK((error.is_number() && error.get<double>() < 1e-9));
    }
    return errors.size();
  }

 private:
  Scratch folder_;
};

size_t compare_random_exports(uint64_t first, uint64_t count) {
  Exports exports;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    CAPTURE(seed);
    const RandomEnergy energy(seed);
    try {
      explain(*energy.model);
      free_energy(*energy.model, random_visible(*energy.model, 4));
    } catch (const Error&) {
      continue;  // The library refuses it.
    }
    // A detour, a complex constant and a quadrature have no formulas.
    const auto text = formulas_as_text(*energy.model);
    if (text.find(" no formula") == std::string::npos && text.find("the family '") == std::string::npos)
      exports.add(fmt::format("energy-{}", seed), *energy.model);
    if (seed % 10 == 0)
      exports.add(fmt::format("network-{}", seed / 10), *RandomArchitecture(seed / 10).model);
  }
  return exports.compare();
}

}  // namespace

TEST_CASE("the export of each built-in model agrees with the library") {
  Exports exports;
  for (const auto& name : model_names()) {
    const bool pictures = (name.starts_with("conv") && name != "conv-pyramid") || name == "foe";
    exports.add(
        name, *small_model(
                  name, pictures ? Options{{"shape", "2,6,6"}, {"hidden", 5}, {"size", 3}} : Options(), 0.3));
  }
  exports.add("pooled", *small_model("conv-rbm", {{"shape", "6,6"}, {"size", 3}, {"pool", 2}}));
  exports.add("stack",
              {"stack",
               {},
               std::make_shared<Autoencoder>(Autoencoder::Models{
                   small_model("grbm", {{"hidden", 4}}), small_model("linear-rbm", {{"columns", 4}})})});
  CHECK(exports.compare() >= 55);
}

TEST_CASE("an export carries the preprocessing, every family and any name") {
  Exports exports;
  const auto raw = 3 + 2 * torch::randn({20, 6}, make_generator(0), torch::kDouble);
  exports.add("whitened",
              {"mpot",
               {},
               small_model("mpot"),
               Preprocessing::fit(Dataset(raw),
                                  {.divide = 2, .standardise = true, .whiten = "pca", .components = 5})},
              raw);
  exports.add("spins",
              {"ising",
               {},
               small_model("ising", {{"columns", 6}}),
               Preprocessing::fit(Dataset(raw), {.binarise = "3", .spins = true})},
              raw);
  exports.add("codes", {"potts", {}, small_model("potts", {{"columns", 6}, {"states", 3}})},
              (raw.abs() % 3).floor());

  const std::string name = "\"]); raise SystemExit(\"$0 \\ σ\n😀";
  for (int number = 0;
       const auto& units : {unbounded_counts(2), counts_up_to(2, 4), real(2), positive(2), spin(2)}) {
    Custom model({number % 2 == 0 ? real(3) : counts_up_to(3, 5)}, {units},
                 {{name, {3, 2}}, {"log_lambda", {2}}}, [&](Custom& m, auto& v, auto& hidden) {
                   const auto& h = hidden["h"];
                   const auto own =
                       detail::is_continuous(units) ? m["log_lambda"].exp() * h.square() + h.relu() : 0 * h;
                   return (own - 8 * v.mm(m[name]).tanh() * h).sum(1) + v.square().sum(1);
                 });
    exports.add(fmt::format("family-{}", number++), model);
  }
  CHECK(exports.compare() >= 19);
}

TEST_CASE("an export carries hidden units along a tree") {
  Custom model({binary(3)}, {one_hot(4, 3), spin(4)}, {{"W", {3, 4}}, {"A", {3, 3}}},
               [](Custom& m, auto& v, auto& hidden) {
                 const auto &h = hidden["h"], &g = hidden["g"];
                 return (h.slice(1, 1).matmul(m["A"]) * h.slice(1, 0, -1)).sum({1, 2}) +
                        (g * (v.mm(m["W"]) + h.select(2, 1))).sum(1);
               });
  REQUIRE(explain(model).order == "'h' and 'g' along a tree of 8 units");
  Exports exports;
  exports.add("tree", model);
  CHECK(exports.compare() >= 3);
}

TEST_CASE("the exports of random energies agree with the library") {
  CHECK(compare_random_exports(0, 60) >= 80);
}

// ./run energies
TEST_CASE("many random exports", "[.energies]") {
  fmt::print("{:>6}  exported functions compared\n",
             compare_random_exports(setting("FIRST_ENERGY", 0), setting("ENERGIES", 5000)));
}

}  // namespace harmonium::test
