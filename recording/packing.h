// Rearranges a chunk's records so that they compress to a fraction: like words go together, times
// become steps, and a word that came before becomes its number. docs/recordings.md has the layout.
#pragma once

#include <string>
#include <string_view>

namespace stallprof::recording {

// Any bytes come back as they were; those that are not whole records are only passed through.
std::string Pack(std::string_view records);

// False if `packed` is damaged, or would come to more than `most_bytes`.
bool Unpack(std::string_view packed, std::size_t most_bytes, std::string& records);

}  // namespace stallprof::recording
