// Finds the instruction that a sample waited for, and the address that it accessed.
#pragma once

#include "profile/module_table.h"
#include "profile/pending_sample.h"
#include "profile/stride_table.h"
#include "recording/decoder.h"
#include "recording/launch.h"

namespace stallprof::profile {

class AccessFinder {
 public:
  AccessFinder(const recording::Launch& launch, const ModuleMap& modules, CodeCache& code);

  // `leaf` is where the sample landed, and is moved to the instruction that stalled.
  void Find(const recording::DecodedSample& recorded, CodeAddress& leaf, PendingSample& pending);

  const StrideTable& strides() const { return strides_; }

 private:
  const ModuleMap& modules_;
  CodeCache& code_;
  StrideTable strides_;
  binary::Landing landing_;
  int vector_scale_;
};

}  // namespace stallprof::profile
