// The generated kernels: compiled by NVRTC, and run on the host under AddressSanitizer.
#include <sstream>

#include "backend/cuda/nvrtc.hpp"
#include "backend/cuda/regions.hpp"
#include "backend/cuda/trial.hpp"
#include "device/emulation.hpp"
#include "device/simulated_device.hpp"
#include "support/models.hpp"
#include "support/random_energy.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

using detail::RegionForm;

void differentiate_objective(Model& model, const std::string& name) {
  auto generator = make_generator(0);
  const auto loss = (*make_objective(name, model))(model, {random_visible(model, 5)}, generator).value;
  if (loss.requires_grad()) loss.backward();
}

/// Runs each quantity that has a tape, in float32.
void run_built_in_models() {
  for (const auto& name : model_names()) {
    const auto model = on_device(name);
    model->to(torch::kFloat);
    for (const auto& objective : objective_names(*model)) {
      if (std::set<std::string>{"sm", "dsm", "pl", "rm", "cd", "cae"}.contains(objective))
        differentiate_objective(*model, objective);
    }
    auto generator = make_generator(0);
    advance(*model, {random_visible(*model, 5)}, 3, generator, {.leapfrog_steps = 2});
  }
}

/// These are in float64.
void run_random_energies() {
  const auto place = test_device();
  const auto first = setting("FIRST_ENERGY", 0);
  for (uint64_t seed = first; seed < first + setting("ENERGIES", 12); ++seed) {
    const RandomEnergy energy(seed);
    if (!energy.derivable) continue;
    energy.model->to(place);
    try {
      explain(*energy.model);
    } catch (const Error& refusal) {
      // Some operations make their indices on the CPU, as no energy for a GPU can.
      REQUIRE_THAT(refusal.what(), ContainsSubstring("the energy fails"));
      continue;
    }
    for (const auto& objective : objective_names(*energy.model)) {
      if (objective == "sm" || objective == "pl") differentiate_objective(*energy.model, objective);
    }
  }
}

std::map<std::string, RegionForm> all_regions() {
  const Warnings no_compiler;
  run_built_in_models();
  run_random_energies();
  return detail::generated_regions();
}

/// The CPU back end's kernel for the same instructions.
template <typename T>
void run_on_cpu(const RegionForm& form, const detail::Sizes& sizes, const std::vector<Tensor>& arrays) {
  std::vector<kernels::Strided<T>> strided;
  for (const auto& array : arrays) {
    if (std::ssize(strided) >= form.inputs) array.zero_();
    auto& strides = strided.emplace_back(array.data_ptr<T>()).strides;
    for (int64_t axis = 0; axis < 3; ++axis) strides[axis] = array.size(axis) > 1 ? array.stride(axis) : 0;
  }
  const auto registers = static_cast<int32_t>(arrays.size() + form.instructions.size());
  kernels::run_region<T>({sizes, form.instructions, strided, form.inputs, registers}, 0, sizes[0] * sizes[1]);
}

void verify_against_cpu(const RegionForm& form, const detail::Accelerator::Launch& launch) {
  detail::verify_region(form, detail::print_region(form).passes, launch, torch::kCPU,
                        std::bind_front(form.single ? run_on_cpu<float> : run_on_cpu<double>, form));
}

std::vector<std::string> kernels_of(const RegionForm& form) {
  std::vector<std::string> names;
  for (const auto& pass : detail::print_region(form).passes) names.push_back(pass.name);
  return names;
}

/// Σₖ softplus(a[row, k] + b[d, k]), or with `pairwise` false, Σₖ softplus(a[row, k] + b[k]).
RegionForm sum_of_softplus(bool pairwise) {
  using enum detail::StrideKind;
  using enum kernels::Opcode;
  const auto by_height = pairwise ? any : zero;
  return {true,
          {true, pairwise, true},
          {{any, zero, unit}, {zero, by_height, unit}, {pairwise ? any : unit, pairwise ? unit : zero, zero}},
          2,
          {{add, 1, 3, {0, 1}}, {softplus, INFINITY, 3, {3}}, {sum, 0, 2, {3}}}};
}

/// `text` with the occurrence of `what` of that number replaced.
std::string replaced(std::string text, const std::string& what, const std::string& with, int number = 0) {
  auto place = text.find(what);
  for (int i = 0; i < number; ++i) place = text.find(what, place + 1);
  REQUIRE(place != std::string::npos);
  return text.replace(place, what.size(), with);
}

void require_passed(const Finished& finished) {
  INFO(finished.out << finished.err);
  REQUIRE(finished.status == 0);
  REQUIRE_THAT(finished.out, ContainsSubstring("All tests passed"));
}

}  // namespace

TEST_CASE("device: on a real GPU, every kernel passes its trial") {
  if (!test_device().is_cuda()) SKIP("there is no GPU");
  const Warnings warnings;
  run_built_in_models();
  run_random_energies();
  CHECK_THAT(warnings.text, !ContainsSubstring("slower"));
}

TEST_CASE("kernels: NVRTC compiles every one for an old and a new GPU, and spills no register") {
  if (std::getenv("HARMONIUM_NVRTC") == nullptr)
    SKIP("HARMONIUM_NVRTC does not name NVRTC's library, as ./run test has it do");
  std::string source = detail::cuda_prelude;
  int64_t count = 0, tiled = 0;
  for (const auto& [text, form] : all_regions()) {
    source += text;
    for (const auto& pass : detail::print_region(form).passes) ++count, tiled += pass.tiled ? 1 : 0;
  }
  CHECK(tiled >= 3);
  CHECK_THAT(source, !ContainsSubstring("atomic"));
  for (const int architecture : {60, 120}) {
    CAPTURE(architecture, count);
    const auto [cubin, report] = detail::compile_cuda(source, architecture);
    CHECK(cubin.starts_with("\177ELF"));
    int64_t reported = 0;
    std::istringstream lines(report);
    for (std::string line, kernel; std::getline(lines, line);) {
      if (line.find("Compiling entry function") != std::string::npos) kernel = line, ++reported;
      if (line.find("spill") != std::string::npos &&
          !line.ends_with(" 0 bytes spill stores, 0 bytes spill loads"))
        FAIL_CHECK(kernel << line);
    }
    CHECK_THAT(report, ContainsSubstring("spill stores"));
    CHECK(reported == count);
  }
}

TEST_CASE("kernels: a binary is cached, and a damaged one is compiled again") {
  if (std::getenv("HARMONIUM_NVRTC") == nullptr)
    SKIP("HARMONIUM_NVRTC does not name NVRTC's library, as ./run test has it do");
  const Scratch scratch;
  setenv("HARMONIUM_CACHE", (scratch / "cache").c_str(), 1);
  const auto source = detail::cuda_prelude + detail::print_region(sum_of_softplus(true)).text;
  const auto cubin = detail::cached_cubin(source, 80);
  const auto file = std::filesystem::directory_iterator(scratch / "cache/kernels")->path();
  const auto written = std::filesystem::last_write_time(file);
  CHECK(detail::cached_cubin(source, 80) == cubin);
  CHECK(std::filesystem::last_write_time(file) == written);
  std::filesystem::resize_file(file, 200);
  CHECK(detail::cached_cubin(source, 80) == cubin);
  CHECK(detail::cached_cubin(source, 90) != cubin);
  CHECK_THROWS_WITH(detail::cached_cubin(source, 1), ContainsSubstring("sm_1"));
  unsetenv("HARMONIUM_CACHE");
}

TEST_CASE("sanitised: every kernel", "[.]") {
  const auto regions = all_regions();
  std::string source = detail::cuda_prelude;
  std::vector<std::string> names;
  for (const auto& [text, form] : regions) {
    source += text;
    std::ranges::copy(kernels_of(form), std::back_inserter(names));
  }
  CHECK(names.size() > 100);
  const auto launch = emulated(source, names);
  for (size_t first = 0; const auto& [text, form] : regions) {
    INFO(text);
    CHECK_NOTHROW(verify_against_cpu(
        form, [&](size_t kernel, auto grid, auto words) { launch(first + kernel, grid, words); }));
    first += kernels_of(form).size();
  }
}

TEST_CASE("kernels: every one runs on the host as the CPU back end does") {
  require_passed(
      run_sanitised("sanitised: every kernel", {fmt::format("ENERGIES={}", setting("ENERGIES", 12)),
                                                fmt::format("FIRST_ENERGY={}", setting("FIRST_ENERGY", 0))}));
}

TEST_CASE("sanitised: a missing barrier", "[.]") {
  const auto [pairwise, barrier] = GENERATE(table<bool, int>({{false, 0}, {true, 0}, {true, 1}}));
  CAPTURE(pairwise, barrier);
  const auto form = sum_of_softplus(pairwise);
  const auto source = detail::cuda_prelude + detail::print_region(form).text;
  CHECK_NOTHROW(verify_against_cpu(form, emulated(source, kernels_of(form))));
  CHECK_THROWS_WITH(
      verify_against_cpu(form, emulated(replaced(source, "__syncthreads();", "", barrier), kernels_of(form))),
      ContainsSubstring("missed a result"));
}

TEST_CASE("sanitised: a missing bound", "[.]") {
  // The entries that this reads past the end are never used, so only the sanitiser can see it.
  const auto form = sum_of_softplus(true);
  const auto source =
      detail::cuda_prelude + replaced(detail::print_region(form).text, " && i0 < a.sizes[0]) tile", ") tile");
  verify_against_cpu(form, emulated(source, kernels_of(form)));
}

TEST_CASE("kernels: the emulation catches a missing barrier and a missing bound") {
  require_passed(run_sanitised("sanitised: a missing barrier"));
  CHECK_THAT(run_sanitised("sanitised: a missing bound").err,
             ContainsSubstring("ERROR: AddressSanitizer") && ContainsSubstring("READ of size 4"));
}

TEST_CASE("sanitised: training", "[.]") {
  // One kernel is wrong, and must be found out.
  int faults = 0;
  simulation().load = [&](const std::string& source, const std::vector<std::string>& names) {
    const bool spoil = names.front().starts_with("pairwise") && faults++ == 0;
    return emulated(spoil ? replaced(source, "__syncthreads();", "") : source, names);
  };
  const Warnings warnings;
  const auto here = small_model("rbm", {}, 0.3), there = on_device("rbm");
  const auto rows = rows_for(*here, 40);
  for (const auto& model : {here, there})
    train(*model, *make_objective("pl", *model), rows,
          {.epochs = 1, .batch = 4, .initialise = false, .self_check = false});
  CHECK(absolute_error(parameter(*there, "W").cpu(), parameter(*here, "W")) < 1e-10);
  CHECK(simulation().kernels > 0);
  CHECK(simulation().replays > 0);
  CHECK(std::ranges::count(warnings.text, '\n') == 1);
  CHECK_THAT(warnings.text,
             ContainsSubstring("the fused region that gives %") && ContainsSubstring("missed a result"));

  // No array of rows × visible × hidden is stored.
  constexpr int64_t side = 70;
  const auto wide = make_model("rbm", {{"columns", side}, {"hidden", side}});
  wide->to(test_device(), torch::kFloat);
  const auto v = random_visible(*wide, side);
  const auto step = [&] { flip_differences(*wide, v).sum().backward(); };
  step();
  simulation().largest_allocation = 0;
  step();
  CHECK(simulation().largest_allocation <= side * side * static_cast<int64_t>(sizeof(float)));
}

TEST_CASE("kernels: emulated ones train as the CPU does, store no flips, and a wrong one is never used") {
  require_passed(run_sanitised("sanitised: training"));
}

TEST_CASE("kernels: a region without a compiler runs through LibTorch, with a warning") {
  if (test_device().is_cuda()) SKIP("a real GPU is used");
  const Warnings warnings;
  const auto formula = [](Custom& m, const Tensor& v, const Hidden&) {
    return (v * m["a"]).tanh().pow(7).sum(1);
  };
  Custom model({real(3)}, {}, {{"a", {3}}}, formula);
  const auto v = random_visible(model, 7), expected = (v * model["a"]).tanh().pow(7).sum(1);
  model.to(test_device());
  const detail::ForcedThresholds in_chunks({detail::Threshold::least_chunks});
  CHECK(absolute_error(free_energy(model, v.to(test_device())).cpu(), expected) < 1e-12);
  CHECK_THAT(warnings.text, ContainsSubstring("tanh") && ContainsSubstring("no compiler"));
}

}  // namespace harmonium::test
