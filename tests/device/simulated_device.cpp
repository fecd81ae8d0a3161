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

#include <atomic>

namespace harmonium::test {
namespace {

constexpr auto type = c10::DeviceType::PrivateUse1;
constexpr auto key = c10::DispatchKey::PrivateUse1;
const torch::Device device(type, 0);

std::atomic<int64_t> waits = 0;
thread_local bool inside_operation = false;

struct Allocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* data = std::malloc(bytes + 1);
    return {data, data, &std::free, device};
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
  GeneratorImpl* clone_impl() const override { return new DeviceGenerator(host.clone()); }

  Generator host;
};

struct Hooks : at::PrivateUse1HooksInterface {
  const Generator& getDefaultGenerator(c10::DeviceIndex /*index*/) const override { return generator; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }

  Generator generator = at::make_generator<DeviceGenerator>(make_generator(0));
};

/// The same memory as a host tensor.
Tensor on_host(const Tensor& x) {
  return x.is_cpu() ? x
                    : at::from_blob(x.data_ptr(), x.sizes(), x.strides(), x.options().device(torch::kCPU));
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
  if ((target.is_cpu() || (source.is_cpu() && source.dim() > 0 && !non_blocking)) && !inside_operation)
    ++waits;
  on_host(target).copy_(on_host(source));
  return target;
}

Tensor copy_and_resize(const Tensor& source, const Tensor& target) {
  return copy_from(source, give_size(target, source.sizes(), {}), false);
}

void compute_on_host(const c10::OperatorHandle& operation, torch::jit::Stack* stack) {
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
       {"_local_scalar_dense", "equal", "nonzero", "masked_select", "_linalg_check_errors"})
    waits += name == std::string("aten::") + reader ? 1 : 0;
  const auto leave =
      c10::make_scope_exit([before = std::exchange(inside_operation, true)] { inside_operation = before; });
  at::native::cpu_fallback(operation, stack);
}

// LibTorch sends convolutions on a device that it does not know to these two, which have no host version.
Tensor convolve(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                c10::IntArrayRef stride, c10::IntArrayRef padding, c10::IntArrayRef dilation, bool transposed,
                c10::IntArrayRef output_padding, int64_t groups) {
  TORCH_CHECK(!x.is_cpu() && !weight.is_cpu(), "a convolution got a host tensor");
  const auto host_bias = bias && bias->defined() ? on_host(*bias) : Tensor();
  return at::convolution(on_host(x), on_host(weight), host_bias, stride, padding, dilation, transposed,
                         output_padding, groups)
      .to(device, /*non_blocking=*/true);
}

std::tuple<Tensor, Tensor, Tensor> convolve_backwards(const Tensor& upstream, const Tensor& x,
                                                      const Tensor& weight, c10::IntArrayRef stride,
                                                      c10::IntArrayRef padding, c10::IntArrayRef dilation,
                                                      bool transposed, c10::IntArrayRef output_padding,
                                                      int64_t groups, std::array<bool, 3> wanted) {
  const auto [by_x, by_weight, by_bias] =
      at::convolution_backward(on_host(upstream), on_host(x), on_host(weight), upstream.sizes().slice(1, 1),
                               stride, padding, dilation, transposed, output_padding, groups, wanted);
  const auto back = [](const Tensor& result) {
    return result.defined() ? result.to(device, /*non_blocking=*/true) : result;
  };
  return {back(by_x), back(by_weight), back(by_bias)};
}

torch::Device simulate() {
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

int64_t blocking_copies() { return waits; }

}  // namespace harmonium::test
