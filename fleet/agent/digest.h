// All that the agent needs of a binary: its functions' names and its unwind tables, in one block
// that is made once for each build, kept on disk and mapped. The binary itself is then let go.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "binary/binary.h"
#include "unwind/eh_frame.h"

namespace stallprof::fleet {

class Digest {
 public:
  static constexpr std::size_t kMaxBytes = std::size_t{512} << 20;

  struct Function {
    std::uint64_t start;
    std::uint64_t end;
    std::uint32_t name;  // Empty for one without a symbol.
    std::uint32_t name_bytes;
  };

  // This parses a user's file, so only a helper process may do it.
  static std::string Make(const binary::Binary& binary);

  // Null unless it is a whole digest of this version. `keeper` holds the bytes, aligned to 8.
  static std::shared_ptr<const Digest> Of(std::span<const std::uint8_t> bytes,
                                          std::shared_ptr<const void> keeper);

  // What to take from an address in a mapping of the file's code, for the address in the binary.
  std::optional<std::uint64_t> Bias(binary::AddressRange mapping, std::uint64_t file_offset) const;
  const Function* FunctionAt(std::uint64_t address) const;
  std::string_view NameOf(const Function& function) const;

  const unwind::UnwindTables& tables() const { return tables_; }
  // Where an address of the binary would lie beside these tables.
  std::uint64_t InTables(std::uint64_t address) const { return address + tables_shift_; }
  std::uint64_t entry_point() const { return entry_point_; }
  std::uint32_t serial() const { return serial_; }  // From 1, in 16 bits.
  std::span<const std::uint8_t> bytes() const { return bytes_; }

 private:
  struct CodeSegment {
    std::uint64_t address;
    std::uint64_t file_offset;
    std::uint64_t bytes;
  };

  Digest() = default;

  std::shared_ptr<const void> keeper_;
  std::span<const std::uint8_t> bytes_;
  std::span<const CodeSegment> segments_;
  std::span<const Function> functions_;
  std::string_view names_;
  unwind::UnwindTables tables_;
  std::uint64_t tables_shift_ = 0;
  std::uint64_t entry_point_ = 0;
  std::uint32_t serial_ = 0;
};

}  // namespace stallprof::fleet
