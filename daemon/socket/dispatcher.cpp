#include "daemon/socket/dispatcher.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/post.hpp>

#include "daemon/socket/session.hpp"

namespace allot::server {
namespace {

void schedule(Dispatcher::State& dispatcher, const std::shared_ptr<asio::steady_timer>& timer,
              std::chrono::milliseconds period, const std::function<void()>& work, Queue queue) {
  timer->expires_after(period);
  timer->async_wait([&dispatcher, timer, period, work, queue](const error_code&) {
    asio::post(*dispatcher.workers_of(queue).pool, [&dispatcher, timer, period, work, queue] {
      try {
        work();
      } catch (const std::exception& error) {
        spdlog::error("{}", error.what());
      }
      asio::post(dispatcher.io, [&dispatcher, timer, period, work, queue] {
        schedule(dispatcher, timer, period, work, queue);
      });
    });
  });
}

}  // namespace

Dispatcher::Dispatcher() : state_(std::make_unique<State>()) {}

Dispatcher::~Dispatcher() = default;

void Dispatcher::route(const std::string& op, Role needed, Route route) {
  state_->routes[op] = {needed, std::move(route)};
}

void Dispatcher::answer_from_worker(const Reply& reply, std::function<Json()> work, Queue queue) {
  State::Workers& workers = state_->workers_of(queue);
  if (++workers.waiting > kMaxQueuedAnswers && queue != Queue::prompt) {
    --workers.waiting;
    return reply(failure("busy", fmt::format("{} requests of this kind are waiting", kMaxQueuedAnswers)));
  }
  asio::post(*workers.pool, [&workers, reply, work = std::move(work)] {
    --workers.waiting;
    try {
      reply(work());
    } catch (const std::exception&) {
      reply(failure_for_current_exception());
    }
  });
}

void Dispatcher::repeat(std::chrono::milliseconds period, std::function<void()> work, Queue queue) {
  asio::post(state_->io, [&dispatcher = *state_, period, queue, work = std::move(work)] {
    schedule(dispatcher, std::make_shared<asio::steady_timer>(dispatcher.io), period, work, queue);
  });
}

}  // namespace allot::server
