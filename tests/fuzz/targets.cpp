#include "fuzz/targets.hpp"

#include "applications/proteins/alignment_text.hpp"
#include "data/text/table.hpp"
#include "files/archive.hpp"
#include "files/config.hpp"
#include "files/experts.hpp"
#include "files/idx.hpp"
#include "files/npy.hpp"
#include "files/octave.hpp"
#include "files/safetensors.hpp"
#include "files/sparse.hpp"

namespace harmonium::test {
namespace {

using namespace std::string_literals;

/// The first byte chooses the options.
void parse_table(std::string_view bytes) {
  if (bytes.empty()) return;
  const int choice = static_cast<unsigned char>(bytes.front());
  ReadOptions options;
  options.separator = std::array{"", ",", "space", "tab"}.at(choice % 4);
  options.decimal = std::array{"", ".", ","}.at(choice / 4 % 3);
  options.header = std::array{"", "yes", "no"}.at(choice / 12 % 3);
  options.skip_lines = choice / 128;
  detail::parse_table(bytes.substr(1), options);
}

void parse_octave(std::string_view text) {
  for (const auto& [name, array] : detail::read_octave_text(text)) array();
}

void parse_npz(std::string_view bytes) {
  for (const auto& [name, member] : detail::unpack_archive(bytes)) detail::parse_npy(member);
}

}  // namespace

const std::map<std::string, FuzzTarget>& fuzz_targets() {
  static const NamedTensors arrays{{"a", torch::arange(6).view({2, 3})},
                                   {"b", torch::ones({2}, torch::kBool)}};
  static const std::map<std::string, FuzzTarget> targets{
      {"npy",
       {[](std::string_view bytes) { detail::parse_npy(bytes); },
        {detail::format_npy(arrays.at("a")),
         "\x93NUMPY\2\0\x38\0\0\0{'descr': '>f2', 'fortran_order': True, 'shape': (1, 1)}ab"s}}},
      {"npz", {parse_npz, {detail::format_npz(arrays)}}},
      {"safetensors",
       {[](std::string_view bytes) { detail::parse_safetensors(bytes); },
        {detail::format_safetensors({arrays, {{"format", "x"}}})}}},
      {"idx", {detail::parse_idx, {"\0\0\x0B\x02\0\0\0\x01\0\0\0\x02zzzz"s}}},
      {"experts",
       {[](std::string_view text) { detail::parse_experts(std::string(text)); }, {"1 2 0 0 0.5 1e-1 3 -4"}}},
      {"config",
       {detail::parse_config, {"a = 'bars' # b\n[ t ]\nn = [1_0, [2e-3], \"x,y\"]\nm = {k = '''v'''}\n"}}},
      {"mtx",
       {detail::parse_matrix_market, {"%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 0.5\n"}}},
      {"libsvm", {detail::parse_libsvm, {"1 1:0.5 3:2\n-1 qid:1 2:1 # note\n"}}},
      {"octave", {parse_octave, {"# name: x\n# type: matrix\n# ndims: 2\n 1 2\n 3\n 4\n"}}},
      {"alignment",
       {detail::parse_alignment,
        {">a/2-5\nMKa-L\n>b\nMRWL\n", "# STOCKHOLM 1.0\na AC.U\nb ACGU\n#=GC RF xx.x\n//\n"}}},
      {"cifar", {detail::parse_cifar, {std::string(3073, 1)}}},
      {"gzip", {detail::gunzip, {"\x1F\x8B\x08\0\0\0\0\0\0\x03\x4B\x04\0\x43\xBE\xB7\xE8\x01\0\0\0"s}}},
      {"table",
       {parse_table,
        {"\0Title\n,a,\"b\"\"\"\r\n0,1.5,x\r\n1,NA,y\n"s, "\0sep=;\n1,5;-2e3\n# note\n3;TRUE\n"s,
         "\0\xFF\xFE"
         "1\0 \0"
         "2\0\n\0"s}}}};
  return targets;
}

}  // namespace harmonium::test
