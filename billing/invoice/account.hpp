#pragma once

// One tenant's account. Nothing here can reach another tenant's rows or records.
//
// A fact is late if it lies past the position at which its period closed. Nothing marks it: an adjustment
// is what the period now comes to, less what has been billed for it. It goes on the first open invoice after
// that period.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "billing/invoice/rating.hpp"
#include "billing/pricing/catalog.hpp"
#include "billing/store/invoice.hpp"
#include "billing/store/tenant_usage.hpp"

namespace allot::billing {

// What the projection has of a final invoice.
struct Closing {
  Position position = 0;  // of its record
  Position seen = 0;      // the invoice's own `position`
  int calculation_version = 0;
  bool has_credits = false;
  std::int64_t number = 0;
  std::string total;
  std::string currency;
  std::string closed_at;
};

// How a tenant's credit stands now. A fee falls due at its period's end.
struct CreditStanding {
  std::vector<CreditBalance> credits;  // `left` is what one that has expired had then
  Decimal balance;                     // what is left of the others, less what open invoices still owe
  Decimal unused_included;
  // Some open usage has no price, or one that has left the config, so any new price may apply to it.
  bool has_unlisted_usage = false;
};

class TenantAccount {
 public:
  // The projection must have caught up. It may lack what other hosts took after `complete_through`.
  TenantAccount(Projection& projection, const Catalog& catalog, std::string tenant, absl::Time now,
                absl::Time complete_through = absl::InfiniteFuture(), std::vector<PendingUsage> pending = {})
      : usage_(projection, std::move(tenant), std::move(pending)),
        catalog_(catalog),
        record_(catalog.tenant(usage_.tenant())),
        calendar_(usage_.sort_by(catalog.calendar_of(usage_.tenant(), record_.get()))),
        now_(now),
        complete_through_(complete_through) {}

  const std::string& tenant() const { return usage_.tenant(); }
  const Catalog& catalog() const { return catalog_; }
  Projection& projection() const { return usage_.projection(); }
  TenantUsage& usage() { return usage_; }
  // Null unless it has been set up at run time.
  const ledger::TenantPtr& record() const { return record_; }
  absl::Time now() const { return now_; }
  const Calendar& calendar() const { return calendar_; }
  Period present_period() const { return calendar_.period_at(now_); }
  // Whether it has been set up, or any fact, invoice, contract or price names it.
  bool is_known();
  absl::Time watermark();
  absl::Time end_of(Period period) const { return calendar_.start(period + 1); }
  RatingTerms terms_of(Period period);
  // From here on, usage that has lost its price counts at the last that it had. That is right for a budget
  // and for credit, but not for an invoice.
  void use_former_prices() { uses_former_prices_ = true; }
  // Rounded to that many places.
  std::vector<Line> usage_in(Period period, int places, bool splits_by_dimensions = false);

  Invoice invoice(Period period);
  // A final invoice is given as it was stored, whatever release stored it.
  nlohmann::json document(Period period);
  // An open invoice with no more than it takes to know the total.
  Invoice draft(Period period);
  const std::map<Period, Closing>& closings();
  bool is_closed(Period period) { return closings().contains(period); }
  // `usage` is the present period's, rated to no fewer places than a budget has.
  CreditStanding credit(std::vector<Line> usage);
  // Those with usage, a fee, an invoice, or adjustments waiting, ascending.
  std::vector<Period> periods();
  // The position after which the facts of that line begin.
  Position billed_through(const Line& line, Period invoice_period);

  // Does nothing if it is closed. Throws as `checked_draft` does.
  void close(Period period, std::string_view actor);
  // What `store_final` takes, for an open period that has no pending usage. Throws Refused: `not_ready`, or
  // `corrupt` with the place of a mismatch.
  Invoice checked_draft(Period period, absl::Time watermark);

 private:
  // In account.cpp.
  const Invoice& final_invoice(Period period);
  Period first_of_closed_run(Period next);
  Period first_open_after(Period period);
  std::vector<DailyUsage> daily_usage(const Invoice& invoice);

  // In adjustments.cpp, for a closed period.
  bool has_late_facts(Period period);
  std::vector<const Line*> billed_for(Period period);
  std::vector<Line> late_usage(Period period);
  std::vector<Line> late_usage_in_version_1(Period period, const std::vector<const Line*>& billed);

  // In plans.cpp.
  void add_fees(Invoice& invoice) const;
  std::vector<Period> periods_with_fees() const;
  // Sets its credits, without the top-ups that had expired by `since`.
  void set_credits(Invoice& invoice, absl::Time since) const;

  // In draft.cpp.
  struct Spending {
    std::map<std::string, Decimal> by_credit;
    std::map<std::string, Decimal> on_adjustments;  // the part of that which paid for closed periods

    // How much of what an invoice carries comes to its credit. The rest of a refund is cash.
    [[nodiscard]] Decimal share_of(const Decimal& carried) const;
  };
  struct Charges {
    Decimal usage;
    Decimal fees;
    Decimal carried;  // what the invoice adds for closed periods
  };
  // Of the periods that are open.
  struct Dues {
    Decimal owed;
    bool has_unlisted_usage = false;
  };
  bool has_unlisted_usage(std::span<const Line> lines) const;
  static std::map<std::string, Decimal> pay_adjustments(const Invoice& terms, Decimal carried,
                                                        Spending& spent);
  static Charges charges_of(const Invoice& invoice);
  Invoice charges(Period period);
  Invoice charges(Period period, int places, std::vector<Line> usage);
  std::vector<Line> deductions(const Invoice& terms, const Charges& charged, Spending& spent);
  bool has_credits();
  Spending settle_earlier_periods(Period period, std::vector<Line>& adjustments, Dues* dues = nullptr);
  std::vector<Line> settle(Period period, Spending& spent);

  TenantUsage usage_;
  const Catalog& catalog_;
  const ledger::TenantPtr record_;
  const Calendar calendar_;
  const absl::Time now_;
  const absl::Time complete_through_;
  bool uses_former_prices_ = false;
  std::optional<std::map<Period, Closing>> closings_;
  std::map<Period, Invoice> final_invoices_;
};

// As a credit.
inline std::string top_up_name(const ledger::TenantChanged& top_up) { return "Top-up " + top_up.name; }

// Before drafts are made final: an earlier closing whose append failed may yet be in the log.
void prepare_to_close(Projection& projection);
// Numbers drafts of different tenants, and appends them. A record holds a whole invoice with its number, and
// the log has no gaps, so a crash leaves each either provisional or final, and no number is skipped or
// reused.
void store_final(Projection& projection, std::vector<Invoice>& drafts, std::string_view actor,
                 absl::Time now);

// Those with facts, ascending.
std::vector<std::string> list_tenants(Projection& projection, std::string_view after = "",
                                      std::int64_t limit = -1);

}  // namespace allot::billing
