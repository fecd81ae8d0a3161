#pragma once

#include "harmonium/data.hpp"

namespace harmonium::detail {

constexpr std::string_view protein_alphabet = "-ACDEFGHIKLMNPQRSTVWY";

/// A code for each site of each sequence, with the sequences' weights.
Dataset read_alignment(std::string_view bytes, const ReadOptions& options);

/// One over the number of rows that agree with each row in at least this share of its columns, itself
/// included.
Tensor neighbour_weights(const Tensor& codes, double identity);

inline bool ignores_gaps(const Sites& sites) { return sites.alphabet.find('-') == std::string::npos; }

inline bool is_fasta_name(const std::string& file) {
  return file.ends_with(".fasta") || file.ends_with(".fa");
}
/// A missing cell is a gap.
std::string format_fasta(const Tensor& codes, const Sites& sites);

}  // namespace harmonium::detail
