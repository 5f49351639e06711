// What lies where in one image. Heap blocks and named ranges are painted as they come; all else is
// worked out when it is first touched.
#pragma once

#include <absl/container/btree_map.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "simulate/image/data_list.h"
#include "simulate/image/shadow.h"

namespace stallprof::simulate {

struct Block {
  std::uint64_t start = 0;
  std::uint64_t bytes = 0;
  DataList::Id data = 0;  // 0 once it has ended.
};

class Memory {
 public:
  // Hears of the beginning and the end of each block whose bucket a rule names.
  using Listener = std::function<void(std::uint32_t id, const Block& block, bool is_new)>;

  Memory(Code& code, DataList& data, bool needs_types, Listener listener);

  // 0 if At must be asked.
  DataList::Id DataNear(std::uint64_t address) { return shadow_.DataNear(address); }
  // `user` is the instruction that asks.
  Owner At(std::uint64_t address, Frame user) {
    const Owner owner = shadow_.At(address);
    return owner.data != 0 ? owner : Resolve(address, user);
  }

  void Allocate(const Block& block);
  std::optional<Block> Free(std::uint64_t address);
  // An empty name takes the name away.
  void NameRange(binary::AddressRange range, const std::string& name);

  // A mapping with no path and no caller belongs to the allocator or the system.
  void Map(binary::AddressRange range, const std::string& path, std::optional<Callers::Id> caller);
  void Unmap(binary::AddressRange range);
  void Forget(binary::AddressRange range) { shadow_.Paint(range, {}); }

  void AddThread(binary::AddressRange stack, std::uint64_t thread_pointer);
  void RemoveThread(binary::AddressRange stack, std::uint64_t thread_pointer);

  // A call whose frame may hold large variables. `frame_pointer` is 0 if it is not known.
  void AddFrame(binary::AddressRange range, std::uint64_t frame_pointer, Frame call);
  void RemoveFrame(std::uint64_t end);

 private:
  struct Area {
    std::uint64_t end = 0;
    Owner owner;  // Of a variable or a mapping, once it is known; of a name, what lies under it.
    std::uint64_t pointer = 0;  // The thread's, or the frame's; or a name's block.
    Frame call = 0;
    std::string path;
    std::optional<Callers::Id> caller;
  };
  using Areas = absl::btree_map<std::uint64_t, Area>;

  Owner Begin(const Block& block);
  void End(std::uint32_t id);
  // Drops those that overlap the range, and ends their blocks.
  void Drop(Areas& areas, binary::AddressRange range);
  void DropNames(binary::AddressRange range, bool restores);
  Owner OwnerOfVariable(binary::AddressRange range, DataList::Id data);

  // Each shrinks `alike` to what has the same answer as `address`.
  Owner Resolve(std::uint64_t address, Frame user);
  Owner Locate(std::uint64_t address, Frame user, binary::AddressRange& alike);
  Owner InFrame(const Areas::value_type& frame, std::uint64_t address, Frame user,
                binary::AddressRange& alike);
  Owner InThreadStorage(const Area& storage, std::uint64_t address, Frame user,
                        binary::AddressRange& alike);
  Owner InModule(const Code::Loaded& module, std::uint64_t address, Frame user,
                 binary::AddressRange& alike);
  Owner InVariable(const Code::Loaded& module, const binary::Variable& symbol, std::uint64_t bias,
                   std::uint64_t address, Frame user, binary::AddressRange& alike);

  Code& code_;
  DataList& data_;
  const bool needs_types_;
  Listener listener_;
  Shadow shadow_;
  std::vector<Block> blocks_{1};
  std::vector<std::uint32_t> unused_blocks_;
  Areas names_;
  Areas storage_;
  Areas frames_;
  Areas stacks_;
  Areas variables_;
  Areas mappings_;
};

}  // namespace stallprof::simulate
