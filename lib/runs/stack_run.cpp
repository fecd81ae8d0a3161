#include "harmonium/autoencoder_module.hpp"
#include "harmonium/evaluation.hpp"
#include "harmonium/registry.hpp"
#include "model/cache.hpp"
#include "model/layer.hpp"
#include "ranks/sharing.hpp"
#include "registry/registry.hpp"
#include "registry/stack_factory.hpp"
#include "runs/flags.hpp"
#include "runs/run.hpp"
#include "saved/model_spec.hpp"
#include "terminal/observer.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

RunSpec layer_spec(const RunSpec& stack, size_t k) {
  const auto listed = settings_of_layers();
  std::set allowed(listed.begin(), listed.end());
  allowed.insert("hidden");
  Words flags;
  for (auto [name, value] : std::vector<std::pair<std::string, std::string>>(stack.layers[k].given().begin(),
                                                                             stack.layers[k].given().end())) {
    const bool option = name.starts_with("model.") || name.starts_with("objective.");
    if (!option) std::ranges::replace(name, '_', '-');
    if (!option && !allowed.contains(name))
      fail("'{}' is not a layer's setting; those are {}, and the options of its model and objective", name,
           fmt::join(allowed, ", "));
    flags.push_back(fmt::format("--{}{}={}", option ? "set=" : "", name, value));
  }
  auto spec = parse_run(flags);
  if (spec.objective.empty()) fail("it has no objective; give one, such as cd");
  spec.model = {spec.model.name,          spec.model.options,       {},
                stack.model.dtype,        stack.model.device,       stack.model.path,
                stack.model.default_name, stack.model.assume_smooth};
  spec.data = k == 0 ? stack.data : DataSpec{.source = fmt::format("the codes of layer {}", k)};
  spec.training.seed = stack.training.seed + k;
  spec.training.self_check = stack.training.self_check;
  spec.out = Path(stack.out) / fmt::format("layer-{}", k + 1);
  spec.resume = stack.resume;
  spec.overwrite = stack.overwrite;
  spec.checkpoint_seconds = stack.checkpoint_seconds;
  return spec;
}

template <typename Work>
auto naming_layer(size_t k, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("layer {}: {}", k + 1, error.what());
  }
}

/// Means can stand in for bits only where the loss does not compare one state of them with another.
bool suits_means(const Objective& objective) {
  const auto uses = objective.traits().uses;
  return std::ranges::count(uses, "sampler") + std::ranges::count(uses, "reconstruct") > 0;
}

std::vector<int64_t> code_shape(const Model& model) {
  const auto& layer = model.hidden_layer();
  const bool shaped = layer.size() == 1 && layer.front().units.states == 1;
  return shaped ? layer.front().units.shape : std::vector{width(layer)};
}

class StackRun {
 public:
  /// Makes every model and objective, so that a slip in the last layer is found before the first is trained.
  StackRun(const RunSpec& spec, const Observer& observer) : spec_(spec), observer_(completed(observer)) {
    if (!spec.model.params.empty() ||
        (!spec.model.name.empty() && full_model_name(spec.model.name) != stack_name))
      fail("a stack takes its models from its layers; leave out --model and --init, or else the layers");
    for (size_t k = 0; k < spec.layers.size(); ++k)
      specs_.push_back(naming_layer(k, [&] { return layer_spec(spec, k); }));
    data_ = read_run_data(spec, specs_.front().model);
    auto options = with_shape(spec.model.options, data_.ready.training.shape);
    for (size_t k = 0; k < specs_.size(); ++k) {
      const auto& layer = layers_.emplace_back(naming_layer(k, [&] { return make_layer(k); }));
      options.set(layer_key(k), full_model_name(layer.name));
      for (const auto* source : {&layer.options.given(), &layer.options.used()}) {
        for (const auto& [name, value] : *source)
          options.set(fmt::format("{}.{}", layer_key(k), name), value);
      }
    }
    spec_.model.name = stack_name;
    stack_ = new_model(spec_.model, options);
    stack_.preprocessing = data_.steps;
    make_objective(spec.objective, *stack_.model, Options(spec.objective_options));
  }

  RunSummary carry_out() {
    std::optional<RunFolder> lock;
    ranks::on_leader([&] {
      lock.emplace(spec_.out, spec_.resume || spec_.overwrite);
      if (spec_.overwrite) forget_earlier_run();
    });
    auto codes = data_.ready;
    for (size_t k = 0; k < layers_.size(); ++k) {
      observer_.on_message(fmt::format("layer {} of {}", k + 1, layers_.size()));
      auto summary = naming_layer(k, [&] { return train_layer(k, codes); });
      if (!summary.finished) return summary;
      const auto& stack = dynamic_cast<const Autoencoder&>(*stack_.model);
      for (const auto& copy : {stack.layers()[k], stack.decoders()[k]})
        load_state(*copy, named_state(*layers_[k].model));
      for (auto* part : {&codes.training, &codes.validation}) {
        if (part->rows() > 0 && k + 1 < layers_.size()) *part = features(*layers_[k].model, *part);
      }
    }
    codes = {};
    lock.reset();
    observer_.on_message("the unrolled stack");
    return train_into_folder(
        spec_, [&](const auto& /*resumed*/) { return RunInputs(spec_, stack_, data_); }, observer_);
  }

 private:
  SavedModel make_layer(size_t k) const {
    const auto shape = k == 0 ? data_.ready.training.shape : code_shape(*layers_.back().model);
    auto layer = new_model(specs_[k].model, with_shape(specs_[k].model.options, shape));
    layer.preprocessing = k == 0 ? data_.steps : Preprocessing({}, shape);
    ModelCache::of(*layer.model)->takes_means =
        suits_means(*make_objective(specs_[k].objective, *layer.model, Options(specs_[k].objective_options)));
    return layer;
  }

  RunSummary train_layer(size_t k, Splits codes) const {
    const auto& model = *layers_[k].model;
    const auto units = uniform_discrete_units(model.visible_layer());
    auto generator = generator_for(spec_.training.seed, Stream::preprocessing, k);
    for (auto* part : {&codes.training, &codes.validation}) {
      if (k == 0 || part->rows() == 0 || ModelCache::of(model)->takes_means || !units || units->states > 1)
        continue;
      const double low = low_state(*units);
      part->values =
          low + (1 - low) * torch::bernoulli(((part->values - low) / (1 - low)).clamp(0, 1), generator);
    }
    // What a resumed run draws must not depend on whether the layers before it were trained or read.
    seed_default_generators(specs_[k].training.seed, model.tensor_options().device());
    return train_into_folder(
        specs_[k],
        [&](const auto& /*resumed*/) {
          return RunInputs(specs_[k], layers_[k], {data_.checksums, {}, codes});
        },
        observer_);
  }

  /// Or an interrupted run could resume with stages of the one that it replaces.
  void forget_earlier_run() const {
    for (size_t k = 0; k <= specs_.size(); ++k) {
      for (const auto* file : {"checkpoint.safetensors", "model.safetensors"})
        std::filesystem::remove(Path(k < specs_.size() ? specs_[k].out : spec_.out) / file);
    }
  }

  RunSpec spec_;
  Observer observer_;
  std::vector<RunSpec> specs_;
  RunData data_;
  std::vector<SavedModel> layers_;
  SavedModel stack_;
};

}  // namespace

RunSummary train_stack(const RunSpec& spec, const Observer& observer) {
  return StackRun(spec, observer).carry_out();
}

}  // namespace harmonium::detail
