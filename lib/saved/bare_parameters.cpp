#include "files/arrays.hpp"
#include "harmonium/model_file.hpp"
#include "harmonium/registry.hpp"
#include "model/layer.hpp"
#include "registry/trial_options.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace {

using detail::fail;

/// The array in as many axes as the parameter has, since MATLAB stores a vector as a row or a column.
Tensor with_rank(const Tensor& array, int64_t rank) {
  const auto squeezed = array.squeeze();
  if (array.dim() == rank || squeezed.dim() > rank || rank > 1) return array;
  return rank == 1 ? squeezed.reshape({-1}) : squeezed;
}

/// A size is inferred from any axis of a parameter that equals it and grows with it.
Options infer_sizes(const std::string& name, const Options& given, const NamedTensors& arrays) {
  const auto base = detail::trial_options(name, given);
  const auto state = detail::named_state(*make_model(name, Options(base)));
  Options inferred = given;
  for (const auto& [option, text] : base.given()) {
    const auto size = detail::parse<int64_t>(text);
    if (given.has(option) || !size) continue;
    NamedTensors grown;
    try {
      grown = detail::named_state(*make_model(name, Options(base).set(option, *size + 1)));
    } catch (const Error&) {
      continue;  // The option is not a free size.
    }
    for (const auto& [parameter, tensor] : state) {
      if (!grown.contains(parameter) || !arrays.contains(parameter) || inferred.has(option)) continue;
      const auto array = with_rank(arrays.at(parameter), tensor.dim());
      for (int64_t axis = 0; axis < tensor.dim() && array.dim() == tensor.dim(); ++axis) {
        if (tensor.size(axis) == *size && grown.at(parameter).size(axis) == *size + 1)
          inferred.set(option, array.size(axis));
      }
    }
  }
  if (!inferred.has("columns") && !inferred.has("shape")) {
    fail(
        "the arrays {} do not show the size of model '{}', whose parameters are {}; rename them, or give "
        "--set model.columns=N",
        detail::keys(arrays), name, detail::keys(state));
  }
  return inferred;
}

}  // namespace

SavedModel load_parameters(const std::filesystem::path& file, const std::string& name,
                           const Options& options) {
  const auto bytes = detail::read_file(file);
  return detail::naming_file(file, [&] {
    const auto found = detail::read_arrays(file, bytes);
    if (!found)
      fail(
          "parameters come from a saved model or a .safetensors, .npz or .mat file, and this is none of "
          "them");
    NamedTensors arrays;
    for (const auto& [array, read] : *found) {
      try {
        arrays[array] = read();
      } catch (const Error& error) {
        warn(fmt::format("{}: '{}' is left out: {}", file.string(), array, error.what()));
      }
    }
    SavedModel saved{name, infer_sizes(name, options, arrays), nullptr};
    saved.model = make_model(name, saved.options);
    saved.model->to(torch::kDouble);
    for (const auto& buffer : saved.model->named_buffers())
      arrays.emplace(buffer.key(), buffer.value().clone());
    for (const auto& [parameter, tensor] : detail::named_state(*saved.model)) {
      if (!arrays.contains(parameter)) continue;
      auto& array = arrays.at(parameter);
      array = with_rank(array, tensor.dim());
      if (!array.to(torch::kDouble).isfinite().all().item<bool>())
        fail("'{}' holds NaN or infinity", parameter);
    }
    try {
      detail::load_state(*saved.model, arrays);
    } catch (const Error& error) {
      fail("{}; rename or reshape the arrays, or give the sizes with --set model.NAME=VALUE", error.what());
    }
    return saved;
  });
}

}  // namespace harmonium
