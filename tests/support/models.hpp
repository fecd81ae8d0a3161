#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <harmonium/harmonium.hpp>

#include "util/thresholds.hpp"

namespace harmonium::test {

using Catch::Matchers::ContainsSubstring;

/// A float64 model from a lambda, with random parameters. Its hidden blocks are named "h", "g", ...
class Custom : public Model {
 public:
  using Energy = std::function<Tensor(Custom& model, const Tensor& v, const Hidden& h)>;
  using Shapes = std::vector<std::pair<std::string, std::vector<int64_t>>>;

  Custom(const std::vector<Units>& visible_units, const std::vector<Units>& hidden_units,
         const Shapes& shapes, Energy energy);

  Tensor energy(const Tensor& v, const Hidden& h) override { return energy_(*this, v, h); }
  Tensor operator[](const std::string& name) const { return named_parameters()[name]; }

 private:
  Energy energy_;
};

/// A built-in model with a handful of units, in float64, with random parameters of about this size.
std::shared_ptr<Model> small_model(const std::string& name, const Options& options = {}, double size = 0.5);

Tensor parameter(const Model& model, const std::string& name);
void set_values(const Tensor& parameter, const Tensor& values);
void set_all(const Tensor& parameter, double value);

Tensor random_visible(const Model& model, int64_t rows, uint64_t seed = 0);
/// Every state of a discrete layer, in float64.
Tensor all_states(const Layer& layer);
/// p(v) of `all_states`, from the joint energy alone, for discrete layers.
Tensor exact_probabilities(Model& model);

/// The largest difference, relative to the largest expected entry.
double relative_error(const Tensor& actual, const Tensor& expected);
double absolute_error(const Tensor& actual, const Tensor& expected);

/// The largest number of standard errors by which a column's mean misses its expected value.
double z_score(const Tensor& samples, const Tensor& expected);

/// Each threshold of large sizes with the chance ½, and each fallback with a smaller one. `names` gets
/// theirs.
std::vector<detail::Threshold> random_thresholds(uint64_t seed, std::string& names);

/// A number from the environment.
uint64_t setting(const char* name, uint64_t otherwise);

std::string route(Model& model, const std::string& quantity);

}  // namespace harmonium::test
