#include "inputs.hpp"

#include <c10/core/CPUAllocator.h>

#include "data/named.hpp"
#include "files/experts.hpp"
#include "files/model_file.hpp"
#include "harmonium/registry.hpp"
#include "model/layer.hpp"
#include "model/registry.hpp"
#include "process.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium::cli {
namespace {

using detail::fail;

/// Gradients, Adam's two moments, the average, the best model and a checkpoint being written.
constexpr double copies_in_training = 12;

void require_room_to_train(double bytes) {
  detail::require_memory(copies_in_training * bytes, "training this model",
                         "make it smaller, as with --hidden");
}

/// While it lives, refuses an oversized tensor before the constructor that asked for it fills it.
class AllocationLimit {
 public:
  AllocationLimit() {
    static Checking checking;  // Tensors keep a pointer to their allocator.
    checking_ = &checking;
    checking.inner = c10::GetCPUAllocator();
    checking.active = true;
    c10::SetCPUAllocator(&checking);
  }
  AllocationLimit(const AllocationLimit&) = delete;
  AllocationLimit& operator=(const AllocationLimit&) = delete;
  ~AllocationLimit() {
    checking_->active = false;
    c10::SetCPUAllocator(checking_->inner);
  }

 private:
  struct Checking : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
      if (active) require_room_to_train(static_cast<double>(bytes));
      return inner->allocate(bytes);
    }
    c10::DeleterFnPtr raw_deleter() const override { return inner->raw_deleter(); }
    void copy_data(void* target, const void* source, size_t bytes) const override {
      inner->copy_data(target, source, bytes);
    }

    c10::Allocator* inner = nullptr;
    bool active = false;
  };
  Checking* checking_;
};

void apply_flags(Model& model, const Arguments& arguments) {
  if (!arguments.dtype.empty()) {
    const auto type = arguments.dtype == "float64" ? torch::kDouble : torch::kFloat;
    for (const auto& tensors : {model.parameters(), model.buffers()}) {
      for (const auto& tensor : tensors) {
        if (tensor.is_floating_point()) tensor.set_data(tensor.to(type));
      }
    }
  }
  model.to(chosen_device(arguments));
  model.force_general_path(arguments.path == "general");
}

SavedModel open_saved_model(const Arguments& arguments) {
  auto saved = load_model(arguments.params);
  if (!arguments.model.empty() && detail::full_model_name(arguments.model) != saved.name) {
    fail("{} holds model '{}', not '{}'; leave out --model", arguments.params, saved.name, arguments.model);
  }
  if (arguments.model_options.given().empty()) return saved;
  Options options;
  for (const auto* source : {&saved.options.given(), &arguments.model_options.given()}) {
    for (const auto& [name, value] : *source) options.set(name, value);
  }
  auto changed = make_model(saved.name, options);
  changed->to(saved.model->tensor_options().dtype().toScalarType());
  try {
    detail::load_state(*changed, detail::named_state(*saved.model));
  } catch (const Error& error) {
    fail("{} does not fit the options given: {}; leave out --hidden or --set", arguments.params,
         error.what());
  }
  return {saved.name, options, changed, saved.preprocessing, saved.training_noise};
}

/// Roth and Black's experts, on grey levels from 0 to 255.
SavedModel open_experts(const Arguments& arguments) {
  const auto text = detail::read_file(arguments.params);
  const auto [alpha, filters] =
      detail::naming_file(arguments.params, [&] { return detail::parse_experts(text); });
  const auto side = filters.size(1);
  Options options = arguments.model_options;
  if (!options.has("shape")) options.set("shape", std::vector{3 * side, 3 * side});
  options.set("hidden", alpha.size(0)).set("size", side);
  const auto model = make_model("harmonium/foe", options);
  model->to(torch::kDouble);
  detail::load_state(*model, {{"W", filters.unsqueeze(1)},
                              {"log_alpha", alpha.log()},
                              {"visible_bias", torch::full({1}, 127.5)},
                              {"log_precision", torch::full({1}, -30.0)}});
  return {"harmonium/foe", options, model, Preprocessing({}, options.shape())};
}

}  // namespace

std::string model_name(const Arguments& arguments) {
  if (arguments.model.empty() && arguments.default_model.empty())
    fail("--model is required; choose from {}", fmt::join(model_names(), ", "));
  return arguments.model.empty() ? arguments.default_model : arguments.model;
}

SavedModel new_model(const Arguments& arguments, const Options& options) {
  SavedModel saved{model_name(arguments), options, nullptr};
  {
    const AllocationLimit limit;
    saved.model = make_model(saved.name, saved.options);
  }
  double numbers = 0;
  for (const auto& parameter : saved.model->parameters()) numbers += static_cast<double>(parameter.numel());
  require_room_to_train(numbers * (arguments.dtype == "float64" ? 8 : 4));
  apply_flags(*saved.model, arguments);
  return saved;
}

SavedModel open_model(const Arguments& arguments, torch::ScalarType type_of_bare_arrays) {
  if (arguments.params.empty())
    fail("--params is required: a run's folder, a saved model, or bare arrays with --model");
  const bool is_saved = detail::is_saved_model(arguments.params);
  auto saved = is_saved ? open_saved_model(arguments)
               : arguments.params.ends_with(".foe")
                   ? open_experts(arguments)
                   : load_parameters(arguments.params, model_name(arguments), arguments.model_options);
  auto flags = arguments;
  if (!is_saved && flags.dtype.empty())
    flags.dtype = type_of_bare_arrays == torch::kDouble ? "float64" : "float32";
  apply_flags(*saved.model, flags);
  saved.model->eval();
  return saved;
}

Preprocessing fit_preprocessing(const Arguments& arguments, const Dataset& raw, const Layer& visible) {
  auto options = arguments.preprocessing;
  const auto named = detail::find_named(arguments.data);
  if (named && !visible.empty() && !arguments.preprocessing_given && !arguments.preprocessed) {
    const auto& units = visible.front().units;
    options = units.discrete() ? named->set->for_discrete : named->set->for_continuous;
    options.spins = units.support == "spin";
    options.patch_count = arguments.preprocessing.patch_count;
  }
  // Bare parameters meet the test split through steps that were fitted to the training split.
  const bool fits_defaults = named && !arguments.preprocessing_given && !options.whiten.empty();
  return Preprocessing::fit(
      fits_defaults && named.value().split != "train" ? load_data(named.value().name) : raw, options,
      arguments.seed);
}

Splits preprocess_for(SavedModel& saved, const Arguments& arguments, Splits raw) {
  if (saved.preprocessing.steps().empty()) {
    raw = preprocessed(saved.preprocessing, raw, 0);  // orders the columns
    saved.preprocessing = fit_preprocessing(arguments, raw.training, saved.model->visible_layer());
  } else if (arguments.preprocessed) {
    return arguments.preprocessing_given
               ? preprocessed(fit_preprocessing(arguments, raw.training, {}), raw, arguments.seed)
               : raw;
  } else if (arguments.preprocessing_given) {
    warn(
        "the model's saved preprocessing is applied, not that of the flags; add --preprocessed to use the "
        "flags instead");
  }
  return preprocessed(saved.preprocessing, raw, arguments.seed);
}

Dataset preprocess_for(SavedModel& saved, const Arguments& arguments, const Dataset& raw) {
  return preprocess_for(saved, arguments, Splits{raw, {}, {}}).training;
}

void require_extension(const std::string& flag, const std::string& file,
                       const std::vector<std::string>& extensions) {
  if (std::ranges::none_of(extensions,
                           [&](const std::string& extension) { return file.ends_with(extension); })) {
    fail("{} is '{}', but must end in {}", flag, file, fmt::join(extensions, " or "));
  }
}

}  // namespace harmonium::cli
