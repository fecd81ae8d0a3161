#include "device/simulated_device.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/util/ScopeExit.h>
#include <torch/cuda.h>
#include <torch/library.h>

#include "device/simulated_graph.hpp"
#include "rows/visible_data.hpp"
#include "support/models.hpp"
#include "util/fail.hpp"
#include "util/host.hpp"

namespace harmonium::test {
namespace {

constexpr auto type = c10::DeviceType::PrivateUse1;
constexpr auto key = c10::DispatchKey::PrivateUse1;
const torch::Device device(type, 0);

thread_local bool inside_operation = false;

/// Counts an operation, unless it is part of another, and gives the graph that is to record it, if any.
struct Operation {
  Operation() { simulation().operations += outermost ? 1 : 0; }
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation() { inside_operation = !outermost; }

  void wait() const {
    TORCH_CHECK(graph == nullptr, "the host waited for the device during a capture");
    simulation().waits += outermost ? 1 : 0;
  }

  bool outermost = !std::exchange(inside_operation, true);
  SimulatedGraph* graph = outermost ? SimulatedGraph::capturing() : nullptr;
};

struct Allocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    auto& state = simulation();
    TORCH_CHECK_WITH(OutOfMemoryError, state.allocations_left != 0, "simulated out of memory");
    --state.allocations_left;
    ++state.allocations;
    state.largest_allocation = std::max(state.largest_allocation, static_cast<int64_t>(bytes));
    using Memory = std::shared_ptr<void>;
    auto* memory = new Memory(std::malloc(std::max<size_t>(bytes, 1)), std::free);
    if (auto* graph = SimulatedGraph::capturing()) graph->own(*memory, bytes);
    return {memory->get(), memory, [](void* held) { delete static_cast<Memory*>(held); }, device};
  }
  void copy_data(void* target, const void* source, size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }
} allocator;

struct Guard : c10::impl::NoOpDeviceGuardImpl<type> {
  c10::Device exchangeDevice(c10::Device /*other*/) const override { return device; }
  c10::Device getDevice() const override { return device; }
  c10::Stream getStream(c10::Device /*device*/) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }
  c10::Stream getDefaultStream(c10::Device /*device*/) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
};

struct DeviceGenerator : c10::GeneratorImpl {
  explicit DeviceGenerator(Generator inner)
      : GeneratorImpl(test::device, c10::DispatchKeySet(key)), host(std::move(inner)) {}
  void set_current_seed(uint64_t seed) override { host.set_current_seed(seed); }
  void set_offset(uint64_t /*offset*/) override {}
  uint64_t get_offset() const override { return 0; }
  uint64_t current_seed() const override { return host.current_seed(); }
  uint64_t seed() override { return host.seed(); }
  void set_state(const c10::TensorImpl& state) override { host.unsafeGetGeneratorImpl()->set_state(state); }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    return host.unsafeGetGeneratorImpl()->get_state();
  }
  GeneratorImpl* clone_impl() const override {
    TORCH_CHECK(SimulatedGraph::capturing() == nullptr, "a generator was copied during a capture");
    return new DeviceGenerator(host.clone());
  }

  Generator host;
};

struct Hooks : at::PrivateUse1HooksInterface {
  const Generator& getDefaultGenerator(c10::DeviceIndex /*index*/) const override { return generator; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }

  Generator generator = at::make_generator<DeviceGenerator>(make_generator(0));
};

/// The same memory as a host tensor.
Tensor on_host(const Tensor& x) {
  if (x.is_cpu()) return x;
  auto alias = at::from_blob(x.data_ptr(), x.sizes(), x.strides(), x.options().device(torch::kCPU));
  alias._set_conj(x.is_conj());
  alias._set_neg(x.is_neg());
  return alias;
}

Tensor empty(c10::IntArrayRef size, std::optional<c10::ScalarType> dtype,
             std::optional<c10::Layout> /*layout*/, std::optional<c10::Device> /*device*/,
             std::optional<bool> /*pin*/, std::optional<c10::MemoryFormat> format) {
  return at::detail::empty_generic(size, &allocator, c10::DispatchKeySet(key), c10::dtype_or_default(dtype),
                                   format);
}

Tensor empty_strided(c10::IntArrayRef size, c10::IntArrayRef stride, std::optional<c10::ScalarType> dtype,
                     std::optional<c10::Layout> /*layout*/, std::optional<c10::Device> /*device*/,
                     std::optional<bool> /*pin*/) {
  return at::detail::empty_strided_generic(size, stride, &allocator, c10::DispatchKeySet(key),
                                           c10::dtype_or_default(dtype));
}

const Tensor& give_size(const Tensor& x, c10::IntArrayRef size, std::optional<c10::MemoryFormat> /*format*/) {
  if (x.sizes() != size) {
    x.unsafeGetTensorImpl()->set_storage_keep_dtype(torch::empty(size, x.options()).storage());
    x.unsafeGetTensorImpl()->set_storage_offset(0);
    x.unsafeGetTensorImpl()->set_sizes_contiguous(size);
  }
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the dispatcher fixes the signature.
  return x;
}

Tensor copy_from(const Tensor& source, const Tensor& target, bool non_blocking) {
  const Operation operation;
  if (target.is_cpu() || (source.is_cpu() && source.dim() > 0 && !non_blocking)) operation.wait();
  const auto copy = [to = on_host(target), from = on_host(source)] { to.copy_(from); };
  if (operation.graph != nullptr) {
    TORCH_CHECK(!source.is_cpu() || source.dim() == 0,
                "a graph would read the host's memory after it has been freed");
    operation.graph->will_write(on_host(target), target);
    operation.graph->add(copy, {source, target});
  }
  copy();
  return target;
}

Tensor copy_and_resize(const Tensor& source, const Tensor& target) {
  return copy_from(source, give_size(target, source.sizes(), {}), false);
}

/// The same argument for the operation's CPU kernel. Its tensors are added to `tensors`.
c10::IValue argument_on_host(const c10::IValue& value, std::vector<Tensor>& tensors) {
  if (value.isTensor() && value.toTensor().defined()) return on_host(tensors.emplace_back(value.toTensor()));
  if (value.isDevice()) return torch::Device(torch::kCPU);
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const auto& item : value.toListRef()) list.push_back(argument_on_host(item, tensors));
  return list;
}

/// Runs the operation, and adds a node that runs it again on the same memory.
void record_operation(SimulatedGraph& graph, const c10::OperatorHandle& operation, torch::jit::Stack* stack) {
  const auto& declared = operation.schema().arguments();
  const auto first = stack->size() - declared.size();
  const std::vector given(stack->end() - std::ssize(declared), stack->end());
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].isGenerator()) graph.will_draw_from(given[i].toGenerator());
    std::vector<Tensor> written;
    if (declared[i].alias_info() != nullptr && declared[i].alias_info()->isWrite())
      argument_on_host(given[i], written);
    for (const auto& x : written) graph.will_write(on_host(x), x);
  }
  at::native::cpu_fallback(operation, stack);
  std::vector<Tensor> tensors, results;
  torch::jit::Stack arguments;
  for (const auto& argument : given) arguments.push_back(argument_on_host(argument, tensors));
  for (const auto& result : std::span(*stack).subspan(first)) argument_on_host(result, results);
  for (auto& result : results) result = on_host(tensors.emplace_back(result));
  graph.add(
      [operation, arguments, results] {
        auto call = arguments;
        operation.callBoxed(call);
        std::vector<Tensor> computed;
        for (const auto& result : call) argument_on_host(result, computed);
        for (size_t i = 0; i < results.size(); ++i) results[i].copy_(computed.at(i));
      },
      tensors);
}

void compute_on_host(const c10::OperatorHandle& operation, torch::jit::Stack* stack) {
  const Operation running;
  const auto& name = operation.operator_name().name;
  const auto& declared = operation.schema().arguments();
  for (auto argument = stack->end() - std::ssize(declared); argument != stack->end(); ++argument) {
    if (argument->isNone() && declared.end()[argument - stack->end()].name() == "generator")
      *argument = at::globalContext().defaultGenerator(device);
    if (argument->isGenerator()) {
      TORCH_CHECK(argument->toGenerator().device() == device, name, " got a host generator");
      *argument = argument->toGenerator().get<DeviceGenerator>()->host;
    }
    const auto tensors = argument->isTensorList() ? argument->toTensorVector()
                         : argument->isTensor()   ? std::vector{argument->toTensor()}
                                                  : std::vector<Tensor>();
    for (const auto& x : tensors)
      TORCH_CHECK(!x.defined() || !x.is_cpu() || x.dim() == 0, name, " got a host tensor");
  }
  // These hand over a value, or give a result whose size depends on the values.
  for (const auto* reader :
       {"_local_scalar_dense", "equal", "nonzero", "masked_select", "_linalg_check_errors"}) {
    if (name == std::string("aten::") + reader) running.wait();
  }
  running.graph != nullptr ? record_operation(*running.graph, operation, stack)
                           : at::native::cpu_fallback(operation, stack);
}

/// The results of `compute`, which works on the host, as tensors of the device.
std::vector<Tensor> computed_on_host(const std::function<std::vector<Tensor>()>& compute,
                                     const std::vector<Tensor>& read) {
  const Operation operation;
  std::vector<Tensor> results, aliases;
  for (const auto& result : compute()) {
    results.push_back(result.defined() ? result.to(device) : result);
    aliases.push_back(result.defined() ? on_host(results.back()) : result);
  }
  if (operation.graph == nullptr) return results;
  operation.graph->add(
      [compute, aliases] {
        for (size_t i = 0; const auto& result : compute()) {
          if (result.defined()) aliases[i].copy_(result);
          ++i;
        }
      },
      read);
  return results;
}

// LibTorch sends convolutions on a device that it does not know to these two, which have no host version.
Tensor convolve(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                c10::IntArrayRef stride, c10::IntArrayRef padding, c10::IntArrayRef dilation, bool transposed,
                c10::IntArrayRef output_padding, int64_t groups) {
  TORCH_CHECK(!x.is_cpu() && !weight.is_cpu(), "a convolution got a host tensor");
  const auto host_bias = bias && bias->defined() ? on_host(*bias) : Tensor();
  const auto compute = [=, x = on_host(x), weight = on_host(weight), stride = stride.vec(),
                        padding = padding.vec(), dilation = dilation.vec(), extra = output_padding.vec()] {
    return std::vector{
        at::convolution(x, weight, host_bias, stride, padding, dilation, transposed, extra, groups)};
  };
  return computed_on_host(compute, {x, weight})[0];
}

std::tuple<Tensor, Tensor, Tensor> convolve_backwards(const Tensor& upstream, const Tensor& x,
                                                      const Tensor& weight, c10::IntArrayRef stride,
                                                      c10::IntArrayRef padding, c10::IntArrayRef dilation,
                                                      bool transposed, c10::IntArrayRef output_padding,
                                                      int64_t groups, std::array<bool, 3> wanted) {
  const auto compute = [=, upstream = on_host(upstream), x = on_host(x), weight = on_host(weight),
                        stride = stride.vec(), padding = padding.vec(), dilation = dilation.vec(),
                        extra = output_padding.vec()] {
    const auto [by_x, by_weight, by_bias] =
        at::convolution_backward(upstream, x, weight, upstream.sizes().slice(1, 1), stride, padding, dilation,
                                 transposed, extra, groups, wanted);
    return std::vector{by_x, by_weight, by_bias};
  };
  const auto gradients = computed_on_host(compute, {upstream, x, weight});
  return {gradients[0], gradients[1], gradients[2]};
}

struct SimulatedAccelerator : detail::Accelerator {
  Launch load(const std::string& source, const std::vector<std::string>& kernels,
              torch::Device /*device*/) const override {
    if (!simulation().load) detail::fail("the simulated device has no compiler");
    return [launch = simulation().load(source, kernels)](size_t kernel, Grid grid,
                                                         std::span<const int64_t> words) {
      const Operation operation;
      ++simulation().kernels;
      const auto run = [=, frozen = std::vector(words.begin(), words.end())] {
        launch(kernel, grid, frozen);
      };
      if (operation.graph != nullptr) operation.graph->add(run, {});
      run();
    };
  }

  Work capture(const Work& work, const Generator& generator, torch::Device /*device*/) const override {
    std::vector<Generator> known;
    for (const auto& used : {generator, at::globalContext().defaultGenerator(device)}) {
      if (used.defined()) known.push_back(used.get<DeviceGenerator>()->host);
    }
    const auto graph = std::make_shared<SimulatedGraph>(work, known);
    TORCH_CHECK(!simulation().refuses_capture, "the simulated capture failed");
    return [graph] {
      ++simulation().replays;
      graph->replay();
    };
  }

  bool waits_during(const Work& work) const override {
    const auto before = simulation().waits;
    work();
    return simulation().waits > before;
  }
  int64_t free_bytes(torch::Device /*device*/) const override { return simulation().free_bytes; }
};

torch::Device simulate() {
  static const SimulatedAccelerator accelerator;
  detail::Accelerator::provide(type, &accelerator);
  static Guard guard;
  static const c10::impl::DeviceGuardImplRegistrar registered(type, &guard);
  c10::register_privateuse1_backend("simulated");
  c10::SetAllocator(type, &allocator);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  static torch::Library everything(torch::Library::IMPL, "_", key, __FILE__, __LINE__);
  everything.fallback(torch::CppFunction::makeFromBoxedFunction<&compute_on_host>());
  static torch::Library memory(torch::Library::IMPL, "aten", key, __FILE__, __LINE__);
  memory.impl("empty.memory_format", empty);
  memory.impl("empty_strided", empty_strided);
  memory.impl("resize_", give_size);
  memory.impl("_copy_from", copy_from);
  // A copy is what resolves a lazy conjugate, so it cannot ask for that first.
  static torch::Library conjugates(torch::Library::IMPL, "aten", c10::DispatchKey::Conjugate, __FILE__,
                                   __LINE__);
  static torch::Library negatives(torch::Library::IMPL, "aten", c10::DispatchKey::Negative, __FILE__,
                                  __LINE__);
  for (auto* lazy : {&conjugates, &negatives})
    lazy->impl("_copy_from", torch::CppFunction::makeFallthrough());
  memory.impl("_copy_from_and_resize", copy_and_resize);
  memory.impl("convolution_overrideable", convolve);
  memory.impl("convolution_backward_overrideable", convolve_backwards);
  memory.impl("as_strided", at::native::as_strided_tensorimpl);
  memory.impl("view", at::native::view);
  memory.impl("unfold", at::native::unfold);
  memory.impl("_reshape_alias", at::native::_reshape_alias);
  for (const auto level : {key, c10::DispatchKey::AutogradPrivateUse1}) {
    static std::vector<torch::Library> moves;  // Module::to asks whether a parameter may change device.
    moves.emplace_back(torch::Library::IMPL, "aten", level, __FILE__, __LINE__)
        .impl("_has_compatible_shallow_copy_type",
              [](const Tensor& /*to*/, const Tensor& /*from*/) { return true; });
  }
  return device;
}

}  // namespace

torch::Device test_device() {
  static const auto chosen = torch::cuda::is_available() ? torch::Device(torch::kCUDA, 0) : simulate();
  return chosen;
}

Simulation& simulation() {
  static Simulation state;
  return state;
}

Warnings::Warnings() {
  text.clear();
  detail::host().warn = [](const std::string& message) { text += message + "\n"; };
}
Warnings::~Warnings() { detail::host().warn = nullptr; }

std::shared_ptr<Model> on_device(const std::string& name) {
  const auto place = test_device();
  auto model = small_model(name, {}, 0.3);
  model->to(place);
  return model;
}

Dataset rows_for(const Model& model, int64_t rows) {
  return detail::to_file_columns(model.visible_layer(), random_visible(model, rows).cpu());
}

}  // namespace harmonium::test
