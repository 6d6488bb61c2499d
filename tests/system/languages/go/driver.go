// The scenario driver: it reads a command from each line of standard input, and prints one line for each.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	allot "example.com/allot/client/go"
)

var ctx = context.Background()

type driver struct {
	client *allot.Client
	holds  map[string]*allot.Hold
}

type request struct {
	usage   allot.PricedUsage
	demands []allot.Demand
	options []allot.Option
}

func main() {
	client, err := allot.Connect(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	d := driver{client, map[string]*allot.Hold{}}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		if len(words) < 2 {
			log.Fatalf("not a command: %q", lines.Text())
		}
		fmt.Println(answer(d.run(words[0], words[1:])))
	}
}

func answer(values []any, err error) string {
	var refusal *allot.Error
	switch {
	case err == nil:
		return strings.TrimSpace("ok " + fmt.Sprintln(values...))
	case !errors.As(err, &refusal):
		panic(err)
	case errors.Is(err, allot.ErrExhausted):
		return fmt.Sprint("exhausted ", refusal.Quota, " ", refusal.Available)
	default:
		return refusal.Status.Name()
	}
}

func (d driver) run(command string, words []string) ([]any, error) {
	switch command {
	case "reserve":
		return d.reserve(words[0], d.parse(words[1:]))
	case "consume":
		return d.consume(d.parse(words))
	case "query":
		usage, err := d.client.Query(ctx, d.client.Quota(words[0]))
		return []any{usage.Limit, usage.Committed, usage.Reserved, usage.Available}, err
	}
	hold := d.holds[words[0]]
	if hold == nil {
		return nil, &allot.Error{Status: allot.ErrInvalid}
	}
	switch command {
	case "commit":
		return nil, report(words[1:], hold.Commit, hold.CommitUsage)
	case "progress":
		return nil, report(words[1:], hold.Progress, hold.ProgressUsage)
	case "release":
		return nil, hold.Release()
	case "extend":
		return nil, hold.Extend(duration(words[1]))
	}
	return nil, fmt.Errorf("not a command: %q", command)
}

func (d driver) reserve(name string, asked request) (values []any, err error) {
	var hold *allot.Hold
	if asked.usage.Budget != nil {
		hold, err = d.client.ReserveUsage(ctx, asked.usage, asked.demands, asked.options...)
	} else {
		hold, err = d.client.ReserveMany(ctx, asked.demands, asked.options...)
	}
	if err != nil {
		return nil, err
	}
	d.holds[name] = hold
	return []any{hold.Available(), bit(hold.Replayed())}, nil
}

func (d driver) consume(asked request) (values []any, err error) {
	var balance allot.Balance
	if asked.usage.Budget != nil {
		balance, err = d.client.ConsumeUsage(ctx, asked.usage, asked.options...)
	} else {
		balance, err = d.client.Consume(ctx, asked.demands[0].Quota, asked.demands[0].Amount, asked.options...)
	}
	return []any{balance.Available, bit(balance.Replayed)}, err
}

func (d driver) parse(words []string) request {
	asked := request{usage: allot.PricedUsage{Dimensions: allot.Dimensions{}}}
	for _, word := range words {
		switch kind, value, _ := strings.Cut(word, ":"); kind {
		case "dim":
			name, text, _ := strings.Cut(value, "=")
			asked.usage.Dimensions[name] = text
		case "key":
			asked.options = append(asked.options, allot.Key(value))
		case "ttl":
			asked.options = append(asked.options, allot.TTL(duration(value)))
		case "wait":
			asked.options = append(asked.options, allot.Wait(duration(value)))
		default:
			at := strings.LastIndex(word, "@")
			quota, amount := d.client.Quota(word[:at]), word[at+1:]
			if strings.Contains(amount, "=") {
				asked.usage.Budget, asked.usage.Quantities = quota, quantities(amount)
			} else {
				asked.demands = append(asked.demands, quota.Amount(number(amount)))
			}
		}
	}
	return asked
}

func report(words []string, plain func(...uint64) error, priced func(allot.Quantities, ...uint64) error) error {
	if len(words) > 0 && strings.Contains(words[0], "=") {
		return priced(quantities(words[0]), numbers(words[1:])...)
	}
	return plain(numbers(words)...)
}

func quantities(word string) allot.Quantities {
	result := allot.Quantities{}
	for _, each := range strings.Split(word, ",") {
		meter, amount, _ := strings.Cut(each, "=")
		result[meter] = number(amount)
	}
	return result
}

func numbers(words []string) (result []uint64) {
	for _, word := range words {
		result = append(result, number(word))
	}
	return result
}

func number(word string) uint64 {
	value, err := strconv.ParseUint(word, 10, 64)
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func duration(ms string) time.Duration { return time.Duration(number(ms)) * time.Millisecond }

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}
