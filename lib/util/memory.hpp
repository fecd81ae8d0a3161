#pragma once

#include <string>

namespace harmonium::detail {

/// The bytes that this process can hope to use: the machine's memory, or less under a container's or a
/// shell's limit.
double usable_memory();

/// Has malloc keep freed blocks for the next step, which saves faulting their pages in again. For programs:
/// it affects the whole process.
void keep_freed_memory();

/// Refuses, before anything is allocated, to hold this many bytes.
void require_memory(double bytes, const std::string& what, const std::string& remedy);

}  // namespace harmonium::detail
