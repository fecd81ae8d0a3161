#include "python/mirror.hpp"

#include <torch/csrc/jit/runtime/graph_executor.h>
#include "model/cache.hpp"
#include "model/extra_state.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium::python {
namespace {

Tensor plain_tensor(const std::string& name, py::handle value) {
  auto tensor = value.cast<Tensor>();
  if (detail::is_dispatched_in_python(tensor))
    detail::fail("'{}' is a {}, which holds no values of its own; use a plain tensor", name,
                 Py_TYPE(value.ptr())->tp_name);
  return tensor;
}

template <typename Base>
class Mirror : public Base {
 public:
  explicit Mirror(const py::object& module) : module_(hold(py::weakref(module))) { adopt(); }

  bool is_training() const noexcept override {
    const py::gil_scoped_acquire locked;
    return py::getattr(py::handle(*module_)(), "training", py::bool_(false)).ptr() == Py_True;
  }

  void train(bool on) override {
    const py::gil_scoped_acquire locked;
    if (const auto own = (*module_)(); !own.is_none()) own.attr("training") = on;
    Base::train(on);
  }

  /// Registers what the Python module has gained.
  void adopt() {
    const auto own = module();
    const auto known = this->children();
    const auto each = [&](const char* table, const auto& present, const auto& add) {
      for (const auto& [key, value] : py::dict(own.attr(table))) {
        if (const auto name = key.template cast<std::string>(); !value.is_none() && !present.contains(name))
          add(name, value);
      }
    };
    each("_parameters", this->named_parameters(false), [&](const std::string& name, py::handle value) {
      const auto parameter = plain_tensor(name, value);
      this->register_parameter(name, parameter, parameter.requires_grad());
    });
    each("_buffers", this->named_buffers(false), [&](const std::string& name, py::handle value) {
      this->register_buffer(name, plain_tensor(name, value));
    });
    each("_modules", this->named_children(), [&](const std::string& name, py::handle value) {
      this->register_module(
          name, std::make_shared<Mirror<torch::nn::Module>>(py::reinterpret_borrow<py::object>(value)));
    });
    for (const auto& child : known) dynamic_cast<Mirror<torch::nn::Module>&>(*child).adopt();
  }

  py::object module() const {
    auto own = (*module_)();
    if (own.is_none())
      throw Error("the model was destroyed before the backward pass; keep it alive until then");
    return own;
  }

 private:
  Held module_;
};

template <typename Result>
Result returned(const py::object& value, const char* method, const char* expected) {
  try {
    return value.cast<Result>();
  } catch (const py::cast_error&) {
    detail::fail("{} returned {}, but must return {}", method, Py_TYPE(value.ptr())->tp_name, expected);
  }
}

/// The mirror of a model or an objective, whose Python side also has attributes.
template <typename Base>
class WholeMirror : public Mirror<Base>, public detail::HasExtraState {
 public:
  using Mirror<Base>::Mirror;

  NamedTensors extra_state() override {
    return in_python([&] { return extra().attr("arrays_of")(this->module()).template cast<NamedTensors>(); });
  }

  void restore(const NamedTensors& arrays, const std::function<void()>& load_tensors) override {
    in_python([&] {
      extra().attr("make_room")(this->module(), arrays);
      adopt_new_state();
    });
    load_tensors();
    in_python([&] {
      extra().attr("restore")(this->module(), arrays);
      this->module().attr("_keep_tensors")();
    });
  }

 protected:
  void adopt_new_state() {
    this->module().attr("_keep_tensors")();
    this->adopt();
    this->module().attr("_note_state")();
  }

 private:
  static py::module_ extra() { return py::module_::import("harmonium._extra_state"); }
};

class PythonModel : public WholeMirror<Model> {
 public:
  PythonModel(const py::object& own, const Blocks& seen, const Blocks& given, const Blocks& unseen)
      : WholeMirror(own) {
    for (const auto& [name, units] : seen) visible(name, units);
    for (const auto& [name, units] : given) context(name, units);
    for (const auto& [name, units] : unseen) hidden(name, units);
    detail::ModelCache::of(*this)->name = own.attr("_class_name")().cast<std::string>();
    detail::ModelCache::of(*this)->has_hooks = [this] {
      return in_python([&] { return module().attr("_has_hooks")().cast<std::pair<bool, bool>>(); });
    };
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    return in_python([&] {
      py::dict blocks;
      for (const auto& block : hidden_layer()) blocks[block.name.c_str()] = h[block.name];
      // Each step records the energy on the same rows, only to see that its operations are unchanged.
      const bool repeats = last_rows_.lock().get() == v.unsafeGetTensorImpl();
      last_rows_ = v.getIntrusivePtr();
      // TorchScript would fuse the steps of a part that has run a few times.
      const torch::jit::GraphOptimizerEnabledGuard as_written(false);
      const auto& levels = detail::ModelCache::of(*this)->levels;
      return returned<Tensor>(module().attr("_energy")(v, blocks, repeats, levels), "energy()", "a tensor");
    });
  }

  void initialise(const Batch& data) override {
    in_python([&] {
      module().attr("_change_state")("initialise", data);
      adopt_new_state();
    });
  }
  void constrain() override {
    in_python([&] { module().attr("_change_state")("constrain"); });
  }
  Tensor penalty(const Batch& batch) override {
    return in_python([&] {
      return returned<MaybeTensor>(module().attr("_penalty")(batch), "penalty()", "a tensor or None")
          .value_or(Tensor());
    });
  }

 private:
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> last_rows_{Tensor().getIntrusivePtr()};
};

py::object in_python_form(Model& model) {
  if (const auto* mirror = dynamic_cast<const PythonModel*>(&model)) return mirror->module();
  return py::module_::import("harmonium._built_in")
      .attr("wrapper_of")(std::dynamic_pointer_cast<Model>(model.shared_from_this()));
}

class PythonObjective : public WholeMirror<Objective> {
 public:
  explicit PythonObjective(const py::object& own)
      : WholeMirror(own),
        traits_{.supports = own.attr("supports").cast<std::vector<std::string>>(),
                .sum_over_rows = own.attr("sum_over_rows").cast<bool>(),
                .takes_context = own.attr("takes_context").cast<bool>(),
                .over_levels = own.attr("over_levels").cast<bool>()} {}

  Traits traits() const override { return traits_; }

  void require(Model& model) const override {
    in_python([&] { module().attr("require")(in_python_form(model)); });
  }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    return in_python([&] {
      return returned<Draws>(module().attr("_change_state")("draw", in_python_form(model), batch, generator),
                             "draw()", "a dict of tensors");
    });
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    return in_python([&]() -> Loss {
      const auto result = module().attr("evaluate")(in_python_form(model), batch, draws);
      constexpr auto expected = "a scalar tensor, or one with a dict of terms";
      const auto [value, terms] = returned<std::pair<Tensor, NamedTensors>>(
          py::isinstance<py::tuple>(result) ? result : py::object(py::make_tuple(result, py::dict())),
          "evaluate()", expected);
      if (value.dim() != 0)
        detail::fail("evaluate() returned the shape {}; reduce it with batch.mean", value.sizes().vec());
      return {value, terms};
    });
  }

  void after_step(Model& model) override {
    in_python([&] { module().attr("_change_state")("after_step", in_python_form(model)); });
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    in_python([&] {
      module().attr("_prepare_once")(in_python_form(model), data);
      adopt_new_state();
    });
  }

 private:
  Traits traits_;
};

}  // namespace

std::shared_ptr<Model> mirror_model(const py::object& module, const Blocks& visible, const Blocks& context,
                                    const Blocks& hidden) {
  return std::make_shared<PythonModel>(module, visible, context, hidden);
}

std::shared_ptr<Objective> mirror_objective(const py::object& module) {
  return std::make_shared<PythonObjective>(module);
}

}  // namespace harmonium::python
