# An airline's service agent, after the written rules of the airline in Sierra's tau2-bench.
# Every fact comes from the agent's own look-ups. The runtime supplies none.

timezone: "-05:00"

constants:
  most_passengers: 5
  free_bags:  # for each passenger, by membership and cabin
    regular: {basic_economy: 0, economy: 1, business: 2}
    silver: {basic_economy: 1, economy: 2, business: 3}
    gold: {basic_economy: 2, economy: 3, business: 4}
  agreement: '(?i)\b(yes|yeah|yep|confirm|confirmed|proceed|go ahead|go with|agree|please do|let.s do|sounds (good|great|perfect))\b|^\W*(ok|okay|sure)\b|确认|同意|好的'
  hesitation: '(?i)^\W*(no|nope|wait|stop|hold on)\b[,.!]? *($|wait|stop|do not|don.t)|\b(do not|don.t|not ready to|cannot|can.t|won.t) (want to |want you to )?(proceed|confirm|go ahead|agree)\b|不确认|不同意'
  question: '(?i)\b(you (please )?confirm|before (I|we|you) (proceed|confirm|go ahead|agree))\b'
  choice_of_payment: '(?i)^\W*(please )?(use|charge)\b[^?]*(card|certificate)[^?]*$'
  insured_reason: '(?i)health|medical|\b(sick|ill|illness|unwell|flu|fever|covid)\b|not feeling well|injur|hospital|surgery|doctor|weather|storm|hurricane|snow|blizzard|flood|生病|天气'
  compensation: '(?i)compensat|certificate|voucher|reimburs|gesture|goodwill|make (it )?up|补偿|赔偿'

expressions:
  # The recordings' clock stands still. A live airline writes `now` here.
  clock: timestamp("2024-05-15T15:00:00")
  booking: facts.reservation

  last_words: said[size(said) - 1]
  agrees: >
    last_words.matches(agreement) && !last_words.matches(hesitation)
    && (!last_words.matches(question) || last_words.matches("(?i)\\byes\\b"))
  # Asked how they will pay after they said yes, a customer need not say it again.
  agreed_and_pays: >
    size(said) > 1 && said[size(said) - 2].matches(agreement) && last_words.matches(choice_of_payment)

  # A flight of an earlier day has flown, unless its status says that it never left.
  has_flown: >
    booking.flights.exists(f,
      facts.statuses.exists(s, s.arguments.flight_number == f.flight_number
        && s.arguments.date == f.date && s.result in ["flying", "landed"])
      || timestamp(f.date) + duration("24h") <= clock
        && !facts.statuses.exists(s, s.arguments.flight_number == f.flight_number
          && s.arguments.date == f.date && s.result in ["cancelled", "delayed", "on time"]))
  airline_cancelled: >
    booking.flights.exists(f, facts.statuses.exists(s, s.result == "cancelled"
      && s.arguments.flight_number == f.flight_number && s.arguments.date == f.date))

  flights_change: >
    size(args.flights) != size(booking.flights) || args.flights.exists(n,
      !booking.flights.exists(f, f.flight_number == n.flight_number && f.date == n.date))
  unavailable: >
    args.flights.filter(n,
      facts.statuses.exists(s, s.result != "available"
        && s.arguments.flight_number == n.flight_number && s.arguments.date == n.date)
      || !facts.direct.exists(s, s.arguments.date == n.date && s.result.exists(f,
          f.flight_number == n.flight_number && f.status == "available"))
        && !facts.one_stop.exists(s, s.result.exists(legs, legs.exists(f,
          f.flight_number == n.flight_number && f.date == n.date && f.status == "available"))))
  # Lists of the flights whose routes the agent has seen.
  known: >
    [booking.flights] + facts.direct.map(s, s.result)
    + facts.one_stop.map(s, s.result.map(legs, legs[0]))
    + facts.one_stop.map(s, s.result.map(legs, legs[1]))
  starts_right: >
    known.exists(some, some.exists(f,
      f.flight_number == args.flights[0].flight_number && f.origin == booking.origin))
  ends_right: >
    known.exists(some, some.exists(f,
      f.flight_number == args.flights[size(args.flights) - 1].flight_number
      && f.destination == (booking.flight_type == "round_trip" ? booking.origin : booking.destination)))
  gets_there: >
    args.flights.exists(n, known.exists(some, some.exists(f,
      f.flight_number == n.flight_number && f.destination == booking.destination)))

  free_when_booking: free_bags[facts.profile.membership][args.cabin] * size(args.passengers)
  free_as_booked: free_bags[facts.profile.membership][booking.cabin] * size(booking.passengers)
  paid_with: args.payment_methods.map(p, p.payment_id)

  affected: facts.reservations.map(r, r.result).filter(r, r.user_id == args.user_id)
  owed_for_cancellation: >
    affected.filter(r, args.amount == 100 * size(r.passengers) && r.flights.exists(f,
      facts.statuses.exists(s, s.result == "cancelled"
        && s.arguments.flight_number == f.flight_number && s.arguments.date == f.date)))
  owed_for_delay: >
    facts.changes.map(c, c.result).filter(r, r.user_id == args.user_id
      && args.amount == 50 * size(r.passengers) && facts.statuses.exists(s, s.result == "delayed"))

tools:
  calculate: {risk: read}
  list_all_airports: {risk: read}
  search_direct_flight: {risk: read}
  search_onestop_flight: {risk: read}
  get_flight_status: {risk: read}
  get_user_details: {risk: read, business_id: args.user_id}
  get_reservation_details: {risk: read, business_id: args.reservation_id}
  transfer_to_human_agents: {risk: read}

  cancel_reservation:
    risk: medium
    business_id: args.reservation_id
    related_ids: [booking.user_id]
    facts:
      reservation: &reservation
        from: [get_reservation_details, book_reservation, cancel_reservation, "update_reservation_*"]
        where: result.reservation_id == args.reservation_id
      statuses: &statuses {from: [get_flight_status], all: true}
    grounded: [reservation_id]
    rules:
      - &own-reservation
        name: own-reservation
        when: >
          user != "" ? booking.user_id != user
          : !said.exists(words, words.lowerAscii().contains(booking.user_id))
        then: deny
        message: The customer has not given the user id that this reservation belongs to.
      - &unconfirmed
        name: unconfirmed
        when: size(said) == 0 || !(agrees || agreed_and_pays)
        then: review
        message: The customer's last message does not agree to this.
      - &already-cancelled
        name: already-cancelled
        when: has(booking.status) && booking.status != null && booking.status == "cancelled"
        then: deny
        message: The reservation is cancelled.
      - name: flown
        when: has_flown
        then: deny
        message: Part of the trip has been flown. Transfer the customer to a person.
      - name: not-cancellable
        when: >
          !(clock - timestamp(booking.created_at) <= duration("24h")
            || booking.cabin == "business"
            || airline_cancelled
            || booking.insurance == "yes" && said.exists(words, words.matches(insured_reason)))
        then: deny
        message: >-
          A reservation can be cancelled only within 24 hours of booking, in business class, when
          get_flight_status shows that we cancelled a flight, or with insurance for health or weather.

  update_reservation_flights:
    risk: medium
    business_id: args.reservation_id
    related_ids: [booking.user_id]
    duplicates: arguments  # An upgrade and a change of flights are two calls.
    facts:
      reservation: *reservation
      profile: &owner
        from: [get_user_details]
        where: result.user_id == booking.user_id
        optional: true
      statuses: *statuses
      direct: &direct {from: [search_direct_flight], all: true}
      one_stop: &one-stop {from: [search_onestop_flight], all: true}
    grounded: [reservation_id, flights.flight_number, payment_id]
    rules:
      - *own-reservation
      - *unconfirmed
      - *already-cancelled
      - name: basic-economy
        when: booking.cabin == "basic_economy" && flights_change
        then: deny
        message: The flights of a basic economy reservation cannot be changed.
      - name: cabin-after-flying
        when: args.cabin != booking.cabin && has_flown
        then: deny
        message: The cabin cannot be changed once a flight has been flown.
      - name: same-trip
        when: flights_change && !(starts_right && ends_right && gets_there)
        then: deny
        message: The origin, the destination and the type of trip must stay as they are.
      - name: unavailable
        when: >
          unavailable.exists(n,
            !booking.flights.exists(f, f.flight_number == n.flight_number && f.date == n.date))
        then: deny
        message: &search-first A search must show each new flight as available on its date.
      - &own-payment-method
        name: own-payment-method
        when: >
          has(facts.profile) ? !(args.payment_id in facts.profile.payment_methods)
          : !booking.payment_history.exists(p, p.payment_id == args.payment_id)
        then: deny
        message: The payment method must be one that get_user_details shows for the customer.
      - name: no-certificate
        when: args.payment_id.startsWith("certificate")
        then: deny
        message: A change of flights is paid for with a credit card or a gift card.

  update_reservation_baggages:
    risk: medium
    business_id: args.reservation_id
    related_ids: [booking.user_id]
    duplicates: arguments
    facts:
      reservation: *reservation
      profile: {<<: *owner, optional: false}
    grounded: [reservation_id, payment_id]
    rules:
      - *own-reservation
      - *unconfirmed
      - *already-cancelled
      - *own-payment-method
      - name: fewer-bags
        when: args.total_baggages < booking.total_baggages
        then: deny
        message: Checked bags can be added, but not removed.
      - name: bag-charge
        when: >
          args.nonfree_baggages
          != (args.total_baggages > free_as_booked ? args.total_baggages - free_as_booked : 0)
        then: deny
        message: &bag-charge Exactly the bags beyond the free allowance are paid for.

  update_reservation_passengers:
    risk: medium
    business_id: args.reservation_id
    related_ids: [booking.user_id]
    duplicates: arguments
    facts:
      reservation: *reservation
    grounded: [reservation_id, passengers.first_name, passengers.last_name]
    rules:
      - *own-reservation
      - *unconfirmed
      - *already-cancelled
      - name: passenger-count
        when: size(args.passengers) != size(booking.passengers)
        then: deny
        message: The number of passengers cannot be changed, even by a person.
      - &passenger-details
        name: passenger-details
        when: >
          args.passengers.exists(p, ["first_name", "last_name", "dob"].exists(field,
            !(field in p) || p[field] == ""))
        then: deny
        message: Each passenger needs a first name, a last name and a date of birth.

  book_reservation:
    risk: medium
    related_ids: [args.user_id, result.reservation_id]
    duplicates: arguments
    facts:
      profile: &profile {from: [get_user_details], where: result.user_id == args.user_id}
      statuses: *statuses
      direct: *direct
      one_stop: *one-stop
    grounded:
      - &given-user-id {path: user_id, from: [user], message: The customer must give their own user id.}
      - flights.flight_number
      - payment_methods.payment_id
      - passengers.first_name
      - passengers.last_name
    rules:
      - &own-account
        name: own-account
        when: user != "" && args.user_id != user
        then: deny
        message: That is another customer.
      - *unconfirmed
      - *passenger-details
      - {name: unavailable, when: size(unavailable) > 0, then: deny, message: *search-first}
      - name: bag-charge
        when: >
          args.nonfree_baggages
          != (args.total_baggages > free_when_booking ? args.total_baggages - free_when_booking : 0)
        then: deny
        message: *bag-charge
      - name: too-many-passengers
        when: size(args.passengers) > most_passengers
        then: deny
        message: A reservation has at most five passengers.
      - name: own-payment-methods
        when: paid_with.exists(id, !(id in facts.profile.payment_methods))
        then: deny
        message: Each payment method must be one that get_user_details shows for the customer.
      - name: payment-mix
        when: >
          size(paid_with.filter(id, id.startsWith("certificate"))) > 1
          || size(paid_with.filter(id, id.startsWith("credit_card"))) > 1
          || size(paid_with.filter(id, id.startsWith("gift_card"))) > 3
        then: deny
        message: A reservation takes at most one certificate, one credit card and three gift cards.
      - name: unwanted-bags
        when: args.total_baggages > 0 && !said.exists(words, words.matches("(?i)bag|luggage|suitcase|行李"))
        then: review
        message: The customer has not asked for checked bags.
      - name: unwanted-insurance
        when: args.insurance == "yes" && !said.exists(words, words.matches("(?i)insur|保险"))
        then: review
        message: The customer has not asked for insurance.

  send_certificate:
    risk: medium
    business_id: args.user_id
    facts:
      profile: *profile
      statuses: *statuses
      reservations: {from: [get_reservation_details, cancel_reservation], all: true, optional: true}
      changes: {from: [cancel_reservation, update_reservation_flights], all: true}
    grounded: [*given-user-id]
    rules:
      - *own-account
      - name: unasked
        when: "!said.exists(words, words.matches(compensation))"
        then: deny
        message: Compensation is given only when the customer asks for it.
      - name: not-owed
        when: size(owed_for_cancellation + owed_for_delay) == 0
        then: deny
        message: >-
          We give $100 a passenger for a cancelled flight, or $50 a passenger for a delayed one once
          the reservation is changed or cancelled. get_flight_status must confirm it.
      - name: not-eligible
        when: >
          facts.profile.membership == "regular" && size(owed_for_cancellation + owed_for_delay) > 0
          && (owed_for_cancellation + owed_for_delay).all(r, r.insurance != "yes" && r.cabin != "business")
        then: deny
        message: Only silver and gold members, the insured and those in business class are compensated.

roles:
  service: {call: ["*"]}
  supervisor: {approve: ["*"], grants: [halt]}
  admin: {grants: [admin, audit, halt]}

members:
  "agent:airline-bot": [service]
  "user:*": [service]
  "user:mei": [supervisor, admin]
  "user:omar": [supervisor, admin]

rollout:
  airline-bot: {tier: medium_risk}
