#include "derive/energy_structure.hpp"
#include "derive/stack.hpp"
#include "harmonium/registry.hpp"
#include "model/levels.hpp"
#include "python/mirror.hpp"
#include "registry/registry.hpp"
#include "util/thresholds.hpp"

// Units, models and objectives.
namespace harmonium::python {
namespace {

using namespace py::literals;
using Texts = std::map<std::string, std::string>;

Options options_of(const Texts& texts) {
  Options options;
  for (const auto& [name, text] : texts) options.set(name, text);
  return options;
}

py::dict ordered(const torch::OrderedDict<std::string, Tensor>& tensors) {
  py::dict named;
  for (const auto& item : tensors) named[item.key().c_str()] = item.value();
  return named;
}

struct PythonRegion {
  Held function;
  Tensor operator()(const Tensor& v) const {
    return in_python([&] { return (*function)(v).cast<Tensor>(); });
  }
};

Units python_region(const std::vector<int64_t>& shape, const py::object& function) {
  const PythonRegion held{hold(function)};
  const Call call;
  return region(shape, held);
}

void bind_units(py::module_& module) {
  using Shape = std::vector<int64_t>;
  const auto as_tuple = [](const Units& units) {
    const auto function =
        units.region ? *units.region->function.target<PythonRegion>()->function : py::none();
    return py::make_tuple(units.support, units.shape, units.states, units.low, units.high, units.coordinates,
                          function);
  };
  py::class_<Units>(module, "Units", "Where a block of units lives.")
      .def_readonly("support", &Units::support)
      .def_readonly("shape", &Units::shape)
      .def_readonly("states", &Units::states)
      .def_property_readonly("width", &Units::width)
      .def("__repr__",
           [](const Units& units) {
             return py::str("Units({!r}, {}, {})").format(units.support, units.shape, units.states);
           })
      .def(py::pickle(as_tuple, [](const py::tuple& parts) {
        Units units{parts[0].cast<std::string>(), parts[1].cast<Shape>(), parts[2].cast<int64_t>()};
        if (parts.size() == 3) return units;  // As released pickles have it.
        if (!parts[6].is_none()) return python_region(units.shape, parts[6]);
        std::tie(units.low, units.high, units.coordinates) =
            std::tuple(parts[3].cast<double>(), parts[4].cast<double>(), parts[5].cast<int64_t>());
        return units;
      }));
  module.def("region", &python_region);
  module.def("interval",
             [](const Shape& shape, double low, double high) { return interval(shape, low, high); });
  for (const auto& [name, make] : {std::pair("binary", &binary),
                                   {"spin", &spin},
                                   {"real", &real},
                                   {"positive", &positive},
                                   {"angle", &angle},
                                   {"unbounded_counts", &unbounded_counts}})
    module.def(name, [make](const Shape& shape) { return make(shape); });
  for (const auto& [name, make] : {std::pair("one_hot", &one_hot),
                                   {"at_most_one", &at_most_one},
                                   {"counts_up_to", &counts_up_to},
                                   {"ordered", &harmonium::ordered},
                                   {"sphere", &sphere},
                                   {"simplex", &simplex}})
    module.def(name, [make](const Shape& shape, int64_t number) { return make(shape, number); });

  py::class_<Batch>(module, "Batch", "Rows of visible units, with the weight of each.")
      .def(py::init([](const Tensor& values, const MaybeTensor& weights) {
             return Batch{values, weights.value_or(Tensor())};
           }),
           "values"_a, "weights"_a = py::none())
      .def_readonly("values", &Batch::values)
      .def_readonly("weights", &Batch::weights)
      .def("mean", &Batch::mean, "per_row"_a, "The weighted mean over the first axis.");
}

template <typename Native>
py::class_<Native, std::shared_ptr<Native>> bind_module(py::module_& module, const char* name) {
  return py::class_<Native, std::shared_ptr<Native>>(module, name, py::dynamic_attr())
      .def("parameters", [](const Native& native) { return ordered(native.named_parameters()); })
      .def("buffers", [](const Native& native) { return ordered(native.named_buffers()); })
      .def("is_training", [](const Native& native) { return native.is_training(); })
      .def("train", [](Native& native, bool on) { native.train(on); });
}

void bind_model(py::module_& module) {
  const auto blocks = [](const Layer& layer) {
    Blocks named;
    for (const auto& block : layer) named.emplace_back(block.name, block.units);
    return named;
  };
  module.def("level_state",
             [](double lowest, double highest) { return detail::new_level_state({lowest, highest}); });
  bind_module<Model>(module, "Model")
      .def(py::init(&mirror_model))
      .def("visible", [=](const Model& model) { return blocks(model.visible_layer()); })
      .def("modelled", [=](const Model& model) { return blocks(model.modelled_layer()); })
      .def("hidden", [=](const Model& model) { return blocks(model.hidden_layer()); })
      .def("is_assumed_smooth", &Model::is_assumed_smooth)
      .def("level_range",
           [](const Model& model) {
             return std::pair(model.level_range().lowest, model.level_range().highest);
           })
      .def("present_level", &Model::present_level)
      .def("set_level", &Model::set_level)
      .def("take_analyses_from",
           [](Model& model, const Model& other) {
             detail::ModelCache::of(model)->analyses = detail::ModelCache::of(other)->analyses;
             detail::ModelCache::of(model)->varying_numbers = detail::ModelCache::of(other)->varying_numbers;
           })
      .def("configure",
           [](Model& model, bool general, bool sampled, bool smooth) {
             model.assume_smooth(smooth);
             for (auto* part : detail::energies_in(model)) {
               part->assume_smooth(smooth);
               part->force_general_path(general);
               part->force_sampled_path(sampled);
             }
           })
      .def(
          "energy",
          [](Model& model, const Tensor& v, const std::vector<Tensor>& h) {
            return model.energy(v, Hidden(model.hidden_layer(), h));
          },
          Unlocked())
      .def("initialise", &Model::initialise, Unlocked())
      .def("penalty", &Model::penalty, Unlocked())
      .def("constrain", &Model::constrain, Unlocked());
  module.def("model_names", &model_names);
  module.def(
      "make_model",
      [](const std::string& name, const Texts& texts, bool drawing) {
        const detail::FixedDraws aside(drawing ? std::nullopt : std::optional<uint64_t>(0));
        const auto options = options_of(texts);
        auto model = make_model(name, options);
        auto all = texts;
        all.insert(options.used().begin(), options.used().end());
        return std::pair(model, all);
      },
      Unlocked());
  module.def("register_model", [](const std::string& saved_name, const std::string& name) {
    register_model(saved_name, [name](const Options& options) {
      const auto arguments = options.text("arguments", "null");
      const detail::SharedDraws as_the_constructor_expects;
      return in_python([&] {
        return owning_mirror<Model>(
            py::module_::import("harmonium._saved").attr("instance")(name, arguments));
      });
    });
  });
}

void bind_objective(py::module_& module) {
  bind_module<Objective>(module, "Objective")
      .def(py::init(&mirror_objective))
      .def("start", &Objective::start, Unlocked())
      .def("is_started", &Objective::is_started)
      .def(
          "start_on_made_up_rows",
          [](Objective& objective, Model& model) {
            const detail::Inspecting inspecting;
            objective.start(model, {detail::sample_states(model, 8).v});
          },
          Unlocked())
      .def("after_step", &Objective::after_step, Unlocked())
      .def(
          "__call__",
          [](Objective& objective, Model& model, const Batch& batch, Generator generator) {
            auto [value, terms] = objective(model, batch, generator);
            for (auto& [name, term] : terms) term = term.defined() ? term.variable_data() : term;
            return std::pair(value, terms);
          },
          Unlocked());
  module.def("objective_names", &objective_names, Unlocked());
  module.def(
      "make_objective",
      [](const std::string& name, Model& model, const Texts& options) {
        return make_objective(name, model, options_of(options));
      },
      Unlocked());
  module.def("objective_for_any_model", [](const std::string& name, const Texts& options) {
    return detail::objective_for_any_model(name, options_of(options));
  });
  module.def("register_objective", [](const std::string& name) {
    register_objective(name, [name](const Options& /*options*/) {
      return in_python([&] {
        return owning_mirror<Objective>(
            py::module_::import("harmonium._saved").attr("instance")(name, "null"));
      });
    });
  });
}

/// What the Python side needs to know of LibTorch's state, and what its tests force.
void bind_internals(py::module_& module) {
  module.def("default_generator", [] { return detail::default_generator(torch::kCPU); });
  module.def("has_gradient_listeners", [](const Tensor& parameter) {
    const auto accumulator = torch::autograd::impl::try_get_grad_accumulator(parameter);
    return accumulator && !accumulator->post_hooks().empty();
  });
  module.def("threshold_names", [] {
    std::vector<std::string> names;
    for (const auto& [which, entry] : detail::threshold_table()) names.emplace_back(entry.name);
    return names;
  });
  module.def("with_forced_thresholds", [](const std::set<std::string>& names, const py::function& work) {
    std::vector<detail::Threshold> chosen;
    for (const auto& [which, entry] : detail::threshold_table()) {
      if (names.contains(entry.name)) chosen.push_back(which);
    }
    const detail::ForcedThresholds forced(chosen);
    return work();
  });
}

}  // namespace

void bind_models(py::module_& module) {
  bind_units(module);
  bind_model(module);
  bind_objective(module);
  bind_internals(module);
}

}  // namespace harmonium::python

PYBIND11_MODULE(_native, module) {
  using namespace harmonium::python;
  for (const auto bind : {bind_boundary, bind_models, bind_derived, bind_runs, bind_statistics}) bind(module);
}
