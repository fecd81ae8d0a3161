#include "registry/registry.hpp"

#include <mutex>
#include <set>

#include "derive/forward_pass.hpp"
#include "derive/stack.hpp"
#include "harmonium/derive.hpp"
#include "model/cache.hpp"
#include "model/suitability.hpp"
#include "registry/stack_factory.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace {

using detail::fail;

constexpr std::string_view built_in_prefix = "harmonium/";

template <typename Factory>
class Registry {
 public:
  static Registry& instance() {
    static Registry registry;
    return registry;
  }

  void add(const std::string& name, Factory factory) {
    const std::scoped_lock lock(mutex_);
    factories_[name] = std::move(factory);
  }

  std::vector<std::string> names() const {
    const std::scoped_lock lock(mutex_);
    std::set<std::string> short_names;
    for (const auto& [name, factory] : factories_) {
      if (name == detail::stack_name) continue;
      short_names.insert(name.starts_with(built_in_prefix) ? name.substr(built_in_prefix.size()) : name);
    }
    return {short_names.begin(), short_names.end()};
  }

  auto find(const std::string& name, const char* kind) const {
    const std::scoped_lock lock(mutex_);
    auto found = factories_.find(name);
    if (found == factories_.end()) found = factories_.find(std::string(built_in_prefix) + name);
    if (found == factories_.end()) {
      fail("this program has no {} named '{}'; choose from {}, or use the program that defines it", kind,
           name, fmt::join(names(), ", "));
    }
    return *found;
  }

  auto make(const std::string& name, const Options& options, const char* kind) const {
    auto made = find(name, kind).second(options);
    for (const auto& [option, value] : options.given()) {
      if (options.used().contains(option) || option == "shape" || option == "columns") continue;
      if (options.used().empty()) fail("{} '{}' takes no options, but was given '{}'", kind, name, option);
      fail("{} '{}' has no option '{}'; it takes {}", kind, name, option,
           fmt::join(detail::keys(options.used()), ", "));
    }
    return made;
  }

 private:
  mutable std::recursive_mutex mutex_;  // Python registers its classes while other threads run.
  std::map<std::string, Factory> factories_;
};

using Models = Registry<ModelFactory>;
using Objectives = Registry<ObjectiveFactory>;

void require_fit(const Objective& objective, Model& model) {
  const auto uses = objective.traits().uses;
  if (detail::is_stack(model) && !uses.empty() && std::ranges::count(uses, "reconstruct") == 0)
    fail("it needs an energy, and a stack has none of its own");
  const detail::Inspecting inspecting;
  detail::require_suitable(objective, model);
}

}  // namespace

bool register_model(const std::string& name, ModelFactory factory) {
  Models::instance().add(name, std::move(factory));
  return true;
}

bool register_objective(const std::string& name, ObjectiveFactory factory) {
  Objectives::instance().add(name, std::move(factory));
  return true;
}

std::vector<std::string> model_names() { return Models::instance().names(); }

std::vector<std::string> objective_names(Model& model) {
  for (auto* part : detail::energies_in(model))
    explain(*part);  // A fault of the model itself is an error, not an empty list.
  auto names = Objectives::instance().names();
  std::erase_if(names, [&](const std::string& name) {
    try {
      require_fit(*Objectives::instance().make(name, {}, "objective"), model);
      return false;
    } catch (const Error&) {
      return true;
    }
  });
  return names;
}

std::shared_ptr<Model> make_model(const std::string& name, const Options& options) {
  auto model = Models::instance().make(name, options, "model");
  detail::ModelCache::of(*model)->name = name;
  return model;
}

std::shared_ptr<Objective> make_objective(const std::string& name, Model& model, const Options& options) {
  auto objective = Objectives::instance().make(name, options, "objective");
  try {
    require_fit(*objective, model);
  } catch (const Error& error) {
    fail("objective '{}' does not suit this model: {}. These would work: {}", name, error.what(),
         fmt::join(objective_names(model), ", "));
  }
  return objective;
}

std::shared_ptr<Objective> detail::objective_for_any_model(const std::string& name, const Options& options) {
  return Objectives::instance().make(name, options, "objective");
}

std::string detail::full_model_name(const std::string& name) {
  return Models::instance().find(name, "model").first;
}

std::vector<std::string> detail::all_objective_names() { return Objectives::instance().names(); }

}  // namespace harmonium
