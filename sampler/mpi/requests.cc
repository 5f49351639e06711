#include "sampler/mpi/requests.h"

#include <algorithm>
#include <atomic>
#include <optional>

#include "sampler/mpi/handlers.h"
#include "sampler/mpi/storage.h"

namespace stallprof::sampler::mpi {
namespace {

using recording::LinkKind;

HandleMap<Request, 4096> requests;
constinit std::atomic<std::uint32_t> last_order = 0;
bool has_persistent_collectives;

void Link(Invocation& call, const Request& request, const std::array<LinkKind, 3>& by_kind) {
  if (request.is_linked) call.Link(by_kind[request.kind], request.link);
}

void Begin(Invocation& call, Request& request) {
  request.is_active = true;
  request.site_id = call.state().site_id;
  Number(call, request);
  if (request.kind != Request::kReceive) call.Add(request.transfer);
  Link(call, request, {LinkKind::kSendStart, LinkKind::kReceiveStart, LinkKind::kCollectiveStart});
}

// Without a status, the operation failed or was given up.
void End(Invocation& call, Request& request, const MPI_Status* status) {
  if (request.kind == Request::kReceive) {
    if (status == nullptr || (request.has_status && IsCancelled(*status))) {
      return Link(call, request, {LinkKind::kCancel, LinkKind::kCancel});
    }
    if (request.has_status) TakeStatus(request, *status);
    call.AddTo(request.site_id, request.transfer);
  }
  Link(call, request, {LinkKind::kSendEnd, LinkKind::kReceiveEnd, LinkKind::kCollectiveEnd});
}

// The requests that a call may complete. MPI overwrites the handles of those that it does.
class Completion {
 public:
  Completion(Invocation& call, const MPI_Request* handles, int count, int statuses)
      : call_(call),
        handles_(handles),
        before_(handles == nullptr ? 0 : std::max(count, 0)),
        spare_(call.At<MPI_Status*>(-1) == MPI_STATUS_IGNORE ? std::max(statuses, 0) : 0),
        statuses_(spare_.items().empty() ? call.At<MPI_Status*>(-1)
                                         : call.KeepStatus(spare_.items().data())),
        age_(requests.age(Lock())) {
    std::copy_n(handles, before_.items().size(), before_.items().begin());
  }

  [[gnu::always_inline]] bool Forward() {
    if (call_.Forward()) return true;
    for (std::size_t i = 0; i < before_.items().size(); ++i) {
      if (handles_[i] != before_.items()[i]) Finish(static_cast<int>(i), nullptr);
    }
    return false;
  }

  void FinishAt(int index, int status) {
    Finish(index, statuses_ == MPI_STATUS_IGNORE ? nullptr : &statuses_[status]);
  }

  void FinishAll() {
    for (int i = 0; i < std::ssize(before_.items()); ++i) FinishAt(i, i);
  }

 private:
  void Finish(int index, const MPI_Status* status) {
    if (index < 0 || index >= std::ssize(before_.items())) return;
    Request* request = Take(before_.items()[index]);
    if (request == nullptr) return;
    End(call_, *request, status);
    if (!request->is_persistent) requests.Discard(Lock(), request);
  }

  Request* Take(MPI_Request handle) const {
    const Lock lock;
    Request* known = requests.Find(lock, handle, age_);
    if (known == nullptr || !std::exchange(known->is_active, false)) return nullptr;
    return known->is_persistent ? known : requests.Detach(lock, handle, age_);
  }

  Invocation& call_;
  const MPI_Request* handles_;
  Scratch<MPI_Request> before_;
  Scratch<MPI_Status> spare_;
  const MPI_Status* statuses_;
  std::uint64_t age_;
};

// The flag of a test, which comes before the statuses.
bool HasFound(Invocation& call) {
  const bool found = *call.At<int*>(-2) != 0;
  if (!found) call.FindNothing();
  return found;
}

void StartEach(Invocation& call, const MPI_Request* handles, int count) {
  for (int i = 0; i < count; ++i) {
    Request* request = requests.Find(Lock(), handles[i]);
    if (request == nullptr || !request->is_persistent) continue;
    if (request->kind == Request::kCollective) ++request->link.order;
    Begin(call, *request);
  }
}

// Open MPI gives a request a new handle if its last message is still buffered.
void ForwardStart(Invocation& call, const MPI_Request* handles, int count) {
  const Scratch<MPI_Request> before(handles == nullptr ? 0 : std::max(count, 0));
  std::copy_n(handles, before.items().size(), before.items().begin());
  if (!call.Forward()) return;
  for (std::size_t i = 0; i < before.items().size(); ++i) {
    if (handles[i] == before.items()[i]) continue;
    const Lock lock;
    const Request* request = requests.Find(lock, before.items()[i]);
    if (request != nullptr) requests.Add(lock, handles[i], *request);
    requests.Erase(lock, before.items()[i]);
  }
  StartEach(call, handles, count);
}

}  // namespace

void Number(const Invocation& call, Request& request) {
  if (call.is_traced() && request.kind != Request::kCollective) request.link.order = ++last_order;
}

void TakeStatus(Request& receive, const MPI_Status& status) {
  receive.link.peer = receive.transfer.object = receive.peers->InWorld(status.MPI_SOURCE);
  receive.link.bytes = receive.transfer.bytes = BytesOf(status);
  receive.link.tag = status.MPI_TAG;
}

void Complete(Invocation& call, Request& request, const MPI_Status* status) {
  if (request.kind == Request::kReceive) TakeStatus(request, *status);
  call.Add(request.transfer);
  if (!call.is_traced()) return;
  Number(call, request);
  Link(call, request, {LinkKind::kSend, LinkKind::kReceive, LinkKind::kCollective});
}

void Submit(Invocation& call, Request& request, const MPI_Status* status) {
  if (call.form() == Form::kBlocking) return Complete(call, request, status);
  request.is_persistent = call.form() == Form::kPersistent;
  if (!request.is_persistent) {
    Begin(call, request);
    if (request.kind != Request::kReceive && !call.is_traced() && !calls_overlap) return;
  } else if (request.kind == Request::kCollective) {
    // Ranks may start these in different orders, so each is a context of its own.
    request.link.context = Mix(request.link.context, request.link.order);
    request.link.order = UINT32_MAX;
    has_persistent_collectives = true;
  }
  if (requests.Add(Lock(), *call.At<MPI_Request*>(-1), request) == nullptr)
    NoteLoss(recording::LossRecord::kCalls);
}

bool AreCollectives(const MPI_Request* handles, int count) {
  if (!has_persistent_collectives || handles == nullptr || count <= 0) return false;
  const Lock lock;
  return std::all_of(handles, handles + count, [&lock](MPI_Request handle) {
    const Request* request = requests.Find(lock, handle);
    return request != nullptr && request->kind == Request::kCollective;
  });
}

void Start(Invocation& call) { ForwardStart(call, call.At<MPI_Request*>(0), 1); }

void StartAll(Invocation& call) { ForwardStart(call, call.At<MPI_Request*>(1), call.At<int>(0)); }

[[gnu::flatten]] void Wait(Invocation& call) {
  Completion completion(call, call.At<MPI_Request*>(0), 1, 1);
  if (completion.Forward()) completion.FinishAll();
}

[[gnu::flatten]] void Test(Invocation& call) {
  Completion completion(call, call.At<MPI_Request*>(0), 1, 1);
  if (completion.Forward() && HasFound(call)) completion.FinishAll();
}

[[gnu::flatten]] void WaitAll(Invocation& call) {
  const auto [count, handles] = call.From<int, MPI_Request*>(0);
  Completion completion(call, handles, count, count);
  if (completion.Forward()) completion.FinishAll();
}

void TestAll(Invocation& call) {
  const auto [count, handles] = call.From<int, MPI_Request*>(0);
  Completion completion(call, handles, count, count);
  if (completion.Forward() && HasFound(call)) completion.FinishAll();
}

void WaitAny(Invocation& call) {
  const auto [count, handles, index] = call.From<int, MPI_Request*, int*>(0);
  Completion completion(call, handles, count, 1);
  if (completion.Forward()) completion.FinishAt(*index, 0);
}

void TestAny(Invocation& call) {
  const auto [count, handles, index] = call.From<int, MPI_Request*, int*>(0);
  Completion completion(call, handles, count, 1);
  if (completion.Forward() && HasFound(call)) completion.FinishAt(*index, 0);
}

void CompleteSome(Invocation& call) {
  const auto [count, handles, done, indices] = call.From<int, MPI_Request*, int*, int*>(0);
  Completion completion(call, handles, count, count);
  if (!completion.Forward()) return;
  if (*done == 0) call.FindNothing();
  for (int i = 0; i < *done; ++i) completion.FinishAt(indices[i], i);
}

void Poll(Invocation& call) {
  if (call.Forward()) call.FindNothing();
}

void FreeRequest(Invocation& call) {
  std::optional<Request> request;
  if (const auto* handle = call.At<MPI_Request*>(0)) {
    const Lock lock;
    if (const Request* known = requests.Find(lock, *handle)) request = *known;
    requests.Erase(lock, *handle);
  }
  if (call.Forward() && request && request->is_active) End(call, *request, nullptr);
}

}  // namespace stallprof::sampler::mpi
