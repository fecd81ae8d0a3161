#include "checking/lints.hpp"

#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/utils.h>

#include "analysis/growth.hpp"
#include "analysis/trace.hpp"
#include "capture/inspect.hpp"
#include "derive/derivation.hpp"
#include "derive/parameter_copy.hpp"
#include "derive/stack.hpp"
#include "model/layer.hpp"
#include "model/naming.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

bool holds_tensor(const std::vector<Tensor>& tensors, const Tensor& wanted) {
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) { return tensor.is_same(wanted); });
}

/// The tensors from outside that some evaluations read.
struct Usage {
  std::vector<Tensor> registered;
  std::vector<Tensor> unregistered;

  /// A tensor is kept by the model, and not made afresh, if two evaluations both read it.
  void add(const std::function<Record()>& make_record) {
    const auto record = make_record(), again = make_record();
    std::vector<Tensor> read_again;
    for (const auto id : leaves_of(again)) read_again.push_back(again.values[id].tensor);
    const auto needed = needed_operations(record);
    std::set<size_t> read{record.result};
    for (size_t i = 0; i < needed.size(); ++i) {
      for (const auto id : needed[i] ? operands_of(record.operations[i]) : std::vector<size_t>())
        read.insert(id);
    }
    for (const auto id : leaves_of(record)) {
      const auto& value = record.values[id];
      if (!read.contains(id) || !holds_tensor(read_again, value.tensor)) continue;
      (value.origin == Record::Origin::state ? registered : unregistered).push_back(value.tensor);
    }
  }
};

Usage usage_of(Model& model, const Batch& batch) {
  const Differentiating enabled;
  const Inspecting inspecting;
  const ScopedParameterCopy unharmed(model, batch.values.scalar_type(), /*keep_gradients=*/true);
  std::vector<Tensor> state;
  for (const auto& [name, tensor] : named_state(model)) state.push_back(tensor);
  const Batch rows{ordinary(batch.values), ordinary(batch.weights)};
  const auto penalty = [&] {
    const auto value = model.penalty(rows);
    return value.defined() ? value : rows.values;
  };
  Usage usage;
  usage.add([&] { return tracked_record(Energy(model, 0), 2); });
  usage.add([&] {
    return record(penalty, {rows.values, rows.weights.defined() ? rows.weights : Tensor(torch::ones({}))},
                  state);
  });
  return usage;
}

/// The tensors that a gradient of this one would reach.
std::vector<Tensor> leaves_behind(const Tensor& tensor) {
  std::vector<Tensor> leaves;
  std::set<const torch::autograd::Node*> seen;
  for (std::vector open{tensor.grad_fn().get()}; !open.empty();) {
    auto* node = open.back();
    open.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    if (const auto* leaf = dynamic_cast<torch::autograd::AccumulateGrad*>(node))
      leaves.push_back(leaf->variable);
    for (const auto& edge : node->next_edges()) open.push_back(edge.function.get());
  }
  return leaves;
}

bool shares_storage(const Tensor& a, const Tensor& b) { return a.has_storage() && a.is_alias_of(b); }

/// The name of a parameter in the tensor's history or on its storage; empty if there is none.
std::string parameter_behind(const Tensor& tensor, const NamedTensors& parameters) {
  const auto leaves = leaves_behind(tensor);
  for (const auto& [name, parameter] : parameters) {
    if (holds_tensor(leaves, parameter) || shares_storage(tensor, parameter)) return name;
  }
  return {};
}

NamedTensors unused_parameters(const Model& model, const Usage& usage) {
  auto unused = distinct_parameters(model);
  std::erase_if(unused, [&](const auto& entry) {
    return !entry.second.requires_grad() || holds_tensor(usage.registered, entry.second);
  });
  return unused;
}

/// Whether one is a multiple of the other, or of its transpose.
bool looks_like_copy(const Tensor& tensor, const Tensor& parameter) {
  if (!tensor.is_floating_point() || tensor.layout() != torch::kStrided) return false;
  const auto x = tensor.detach().to(torch::kCPU, torch::kDouble), own = parameter.detach().to(x.options());
  return std::ranges::any_of(std::array{own, own.dim() == 2 ? own.t() : own}, [&](const Tensor& y) {
    if (x.sizes() != y.sizes() || x.equal(y)) return x.sizes() == y.sizes();
    return x.numel() > 1 && ((x * y).sum().abs() > (1 - 1e-6) * x.norm() * y.norm()).item<bool>();
  });
}

[[noreturn]] void refuse_copy(const Model& model, const Tensor& tensor, const std::string& original) {
  fail(
      "{0} reads an unregistered tensor of shape {1} in place of its parameter '{2}', so it would train one "
      "and use "
      "the other. Keep the very tensor that register_parameter returns: scale it inside the call, as in "
      "register_parameter(\"{2}\", 0.3 * torch::randn(...)), set it with copy_, and compute anything else "
      "from it "
      "inside energy()",
      title_of(model), tensor.sizes().vec(), original);
}

Usage usage_by_energy(Model& model) {
  const Inspecting inspecting;
  Usage usage;
  usage.add([&] { return tracked_record(Energy(model, 0), 2); });
  return usage;
}

/// Whether the energy rises far above its usual values along each of many random rays.
bool rises_along_rays(const Derivation& derivation) {
  const auto& model = derivation.model();
  const auto [v, h] = sample_states(model, 64);
  const auto far = v.clone();
  for (const auto& [name, units, offset] : model.visible_layer()) {
    if (!units.discrete()) far.narrow(1, offset, units.width()).mul_(1e4);
  }
  return !(derivation.energy()(far, h) <= derivation.energy()(v, h) + 1).any().item<bool>();
}

/// A continuous visible unit that the energy does not read.
std::optional<int64_t> ignored_column(const Derivation& derivation, const Provenance& provenance) {
  const Differentiating enabled;
  const auto [v, h] = sample_states(derivation.model(), 8);
  const auto idle = (derivative(derivation.energy()(v.requires_grad_(), h), v, false) == 0).all(0).cpu();
  for (const auto& [name, units, offset] : derivation.model().visible_layer()) {
    const auto candidates = idle.narrow(0, offset, units.width()).nonzero();
    if (units.discrete() || candidates.numel() == 0) continue;
    const auto column = offset + candidates[0].item<int64_t>();
    if (!reads_column(provenance, Provenance::fixed, column)) return column;
  }
  return std::nullopt;
}

}  // namespace

void require_registered_tensors(Model& model, const Batch& batch) {
  if (is_stack(model)) return;  // Its layers were tested when they were trained.
  const auto parameters = distinct_parameters(model);
  const auto usage = naming_model(model, [&] { return usage_of(model, batch); });
  const auto unused = unused_parameters(model, usage);
  for (const auto& tensor : usage.unregistered) {
    auto original = parameter_behind(tensor, parameters);
    for (const auto& [name, parameter] : unused) {
      if (original.empty() && tensor.is_floating_point() && parameter.sizes() == tensor.sizes() &&
          tensor.numel() > 1)
        original = name;
    }
    if (!original.empty()) refuse_copy(model, tensor, original);
    if (tensor.requires_grad()) {
      fail(
          "{} reads a tensor of shape {} that needs a gradient but is not registered, so it would be neither "
          "trained "
          "nor saved; pass it to register_parameter, or its module to register_module",
          title_of(model), tensor.sizes().vec());
    }
  }
  for (const auto& tensor : usage.unregistered) {
    warn(
        fmt::format("{} reads an unregistered constant of shape {}, which will not be saved with it; pass it "
                    "to register_buffer",
                    title_of(model), tensor.sizes().vec()));
  }
  for (const auto& [name, parameter] : unused) {
    warn(fmt::format(
        "{} never uses its parameter '{}', which will not be trained; use it in energy(), or remove it",
        title_of(model), name));
  }
}

std::function<bool(Model&)> refuse_stale_copies(Model& model) {
  const auto usage = naming_model(model, [&] { return usage_by_energy(model); });
  const auto parameters = distinct_parameters(model), unused = unused_parameters(model, usage);
  struct Suspect {
    Tensor tensor;
    std::string name;
    Tensor parameter;
    int64_t version;
  };
  std::vector<Suspect> suspects;
  for (const auto& tensor : usage.unregistered) {
    if (!tensor.grad_fn()) {
      for (const auto& [name, parameter] : unused) {
        if (shares_storage(tensor, parameter) || looks_like_copy(tensor, parameter))
          refuse_copy(model, tensor, name);
      }
      continue;
    }
    // A view follows its parameter.
    const auto name = parameter_behind(tensor, parameters);
    if (name.empty() || shares_storage(tensor, parameters.at(name))) continue;
    const auto leaves = leaves_behind(tensor);
    const auto like_tensor = [&](const Tensor& leaf) { return leaf.numel() == tensor.numel(); };
    const auto& parameter = parameters.at(name);
    if (std::ranges::all_of(leaves, like_tensor)) refuse_copy(model, tensor, name);
    suspects.push_back({tensor, name, parameter, parameter._version()});
  }
  if (suspects.empty()) return nullptr;
  return [suspects](Model& later) {
    const auto updated = [](const Suspect& suspect) {
      return suspect.parameter._version() != suspect.version;
    };
    if (std::ranges::none_of(suspects, updated)) return false;
    const auto read = usage_by_energy(later).unregistered;
    for (const auto& suspect : suspects) {
      if (updated(suspect) && holds_tensor(read, suspect.tensor))
        refuse_copy(later, suspect.tensor, suspect.name);
    }
    return true;
  };
}

std::string improper_density(Model& model) {
  const auto& layer = model.visible_layer();
  const auto unbounded = [](const Block& block) {
    return is_continuous(block.units) && !has_domain(block.units);
  };
  if (is_stack(model) || model.context_width() > 0 || std::ranges::none_of(layer, unbounded) ||
      !std::ranges::all_of(layer,
                           [&](const Block& block) { return unbounded(block) || block.units.discrete(); }))
    return {};
  const Inspecting inspecting;
  const torch::NoGradGuard no_gradients;
  const Derivation derivation(model);
  if (derivation.analysis().structure.unsettled) return {};
  const auto record = tracked_record(derivation.energy(), derivation.analysis().distinct_rows);
  const Provenance provenance(record, record);
  const auto ranges = read_smoothness(provenance, Provenance::fixed, model).ranges;
  std::string fault;
  if (const auto column = ignored_column(derivation, provenance)) {
    fault = fmt::format("its energy does not depend on visible unit {}", *column);
  } else if (fails_to_confine(provenance, ranges) && !rises_along_rays(derivation)) {
    fault = "whatever the parameters, its energy does not rise as v grows in some directions";
  }
  if (fault.empty()) return {};
  return fmt::format(
      "{} cannot be normalised: {}, so exp(−E) has no finite integral. Low energy is high probability: check "
      "the "
      "signs, or add a term such as 0.5 * v.square().sum(1)",
      title_of(model), fault);
}

}  // namespace harmonium::detail
