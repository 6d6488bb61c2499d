// The threads are fixed, since each claims a journal in the segment, and gRPC's own come and go. They share
// one completion queue, so that one which sleeps holds up no other call.
#include "client/envoy/server.hpp"

#include <absl/synchronization/mutex.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <rate_limit.grpc.pb.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <latch>
#include <optional>
#include <stdexcept>
#include <thread>
#include <vector>

namespace allot::envoy {
namespace {

// Calls past these wait inside gRPC.
constexpr int kCallsAtOnce = 256;
constexpr int kMaxRequestBytes = 1 << 20;
constexpr std::chrono::seconds kGrace(1);

// A place for one call after another. It has one operation outstanding, so one thread has it at a time.
class Call {
 public:
  Call(rls::RateLimitService::AsyncService& service, grpc::ServerCompletionQueue& queue)
      : service_(service), queue_(queue) {
    accept();
  }

  // Takes the result of the last operation, and starts the next. False once the server has shut down.
  bool proceed(bool ok, const Handler& handler, rls::Response& response) {
    if (is_answering_) {
      accept();
      return true;
    }
    if (ok) answer(handler, response);
    return ok;
  }

 private:
  void accept() {
    is_answering_ = false;
    responder_.reset();
    context_.emplace();
    responder_.emplace(&*context_);
    service_.RequestShouldRateLimit(&*context_, &request_, &*responder_, &queue_, &queue_, this);
  }

  void answer(const Handler& handler, rls::Response& response) {
    is_answering_ = true;
    response.Clear();
    // Envoy has given up on a late call, so nothing may be charged for it.
    const grpc::Status status = context_->deadline() <= std::chrono::system_clock::now()
                                    ? grpc::Status(grpc::StatusCode::DEADLINE_EXCEEDED, "")
                                    : handler(request_, response);
    responder_->Finish(response, status, this);
  }

  rls::RateLimitService::AsyncService& service_;
  grpc::ServerCompletionQueue& queue_;
  std::optional<grpc::ServerContext> context_;
  std::optional<grpc::ServerAsyncResponseWriter<rls::Response>> responder_;
  rls::Request request_;
  bool is_answering_ = false;
};

}  // namespace

struct Server::State {
  rls::RateLimitService::AsyncService service;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  std::unique_ptr<grpc::Server> server;
  std::string address;
  std::deque<Call> calls;
  std::latch calls_open{kCallsAtOnce};
  std::vector<std::jthread> threads;

  void work(const Handler& handler) {
    // Finish serialises it at once, so one serves for all of the calls, and stays in the cache.
    rls::Response response;
    void* tag = nullptr;
    for (bool ok = false; queue->Next(&tag, &ok);) {
      if (!static_cast<Call*>(tag)->proceed(ok, handler, response)) calls_open.count_down();
    }
  }
};

Server::Server(const std::string& listen, unsigned threads, const std::function<Handler()>& make_handler)
    : state_(std::make_unique<State>()) {
  // Debian's Abseil looks for deadlocks by default, under one lock for the whole process.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(listen, grpc::InsecureServerCredentials(), &port);
  // Or else a second server would share the port in silence, perhaps with another config.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.RegisterService(&state_->service);
  state_->queue = builder.AddCompletionQueue();
  state_->server = builder.BuildAndStart();
  if (!state_->server) {
    throw std::runtime_error("cannot listen on " + listen +
                             "; another program may have it, or it is not an address of this host");
  }
  set_healthy(false);
  state_->address =
      listen.starts_with("unix:") ? listen : listen.substr(0, listen.rfind(':') + 1) + std::to_string(port);

  for (int index = 0; index < kCallsAtOnce; ++index)
    state_->calls.emplace_back(state_->service, *state_->queue);
  for (unsigned index = 0; index < threads; ++index)
    state_->threads.emplace_back([this, handler = make_handler()] { state_->work(handler); });
}

Server::~Server() {
  set_healthy(false);
  state_->server->Shutdown(std::chrono::system_clock::now() + kGrace);
  // No operation may start on a queue that has been shut down.
  state_->calls_open.wait();
  state_->queue->Shutdown();
  state_->threads.clear();
}

unsigned Server::default_threads() { return std::clamp(std::thread::hardware_concurrency(), 4U, 16U); }

const std::string& Server::address() const { return state_->address; }

void Server::set_healthy(bool healthy) {
  grpc::HealthCheckServiceInterface& health = *state_->server->GetHealthCheckService();
  health.SetServingStatus("", healthy);
  health.SetServingStatus(rls::RateLimitService::service_full_name(), healthy);
}

}  // namespace allot::envoy
