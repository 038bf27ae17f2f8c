# An airline's service agent, after the written rules of the airline in Sierra's tau2-bench.
# Every fact comes from the agent's own look-ups. The runtime supplies none.

timezone: "-05:00"

constants:
  most_passengers: 5
  free_bags:  # for each passenger, by membership and cabin
    regular: {basic_economy: 0, economy: 1, business: 2}
    silver: {basic_economy: 1, economy: 2, business: 3}
    gold: {basic_economy: 2, economy: 3, business: 4}
  bag_price: 50
  insurance_price: 30  # for each passenger

  # Patterns for the customer's words. A word of agreement does not count inside a question.
  agreement: '(?i)^\W*(yes|yeah|yep|ok|okay|sure|correct|absolutely|是的|对的|可以[，。！]|可以$)(\b|[^a-z?？吗]|$)|(\b(yes|yeah|yep|confirm|confirmed|proceed|go ahead|go with|please (cancel|book) it|agree|please do|do it|let.s do|sounds (good|great|perfect))\b|确认|同意|好的|没问题)[^.!?。！？吗]*([.!。！\n]|$)'
  hesitation: '(?i)^\W*(no|nope|wait|stop|hold on)\b *([,.!]? *($|wait|stop|do not|don.t)|, (keep|leave))|(\bnot|n[''’]t|\bnever) (yet |ready to |want to |want you to |said )?(proceed|confirm|go ahead|agree|do it|yes)|\b(not yet|never ?mind|but wait|hold off|let me (think|confirm|check with|ask))\b|(不|不要|不能|没|没有|未|别)(确认|同意)|等等|等一下|算了'
  question: '(?i)\b(you (please )?confirm|before (I|we|you) (proceed|confirm|go ahead|agree))\b'
  choice_of_payment: '(?i)^\W*(please )?(use|charge)\b[^?]*(card|certificate)[^?]*$'
  insured_reason: '(?i)(health|medical|\b(sick|sickness|ill|illness|unwell|flu|fever|covid|pneumonia|infection|heart attack|hospital|hospitali[sz]ed|surgery|doctor)\b|(not|n.t) feel(ing)? well|injur|broken? (my )?(leg|arm|ankle|foot|hip)|weather|\b(thunder|snow)?storms?\b|\bsnow\b|hurricane|typhoon|tornado|blizzard|flood|生病|发烧|住院|手术|受伤|天气|台风|暴雨|暴雪)'
  compensation: '(?i)(compensat|\b(a|any|some) (travel )?(certificate|voucher)|reimburs|gesture|goodwill|make (it )?up|补偿|赔偿)'
  bags: '(?i)(bag|luggage|suitcase|行李)'
  insurance: '(?i)(insur|保险)'
  not_insured_reason: '(?i)(\b(no|not)|n[''’]t) (for |due to |because of |a |any )*(health|medical|sick|ill\b|weather)|(不是|没有?)(因为)?(生病|天气)'
  no_compensation: '(?i)(\b(no|not)|n[''’]t) (want |need |asking for |a |any )*(compensat|voucher|certificate)|不(要|用|需要)(补偿|赔偿)'
  no_bags: '(?i)(\b(no|not|without)|n[''’]t) (want |need |have |to |add |a |any |checked )*(bag|luggage|suitcase)|(不要|不用|不需要|没有)(托运)?行李'
  no_insurance: '(?i)(\b(no|not|without|skip|decline)|n[''’]t) (want |need |to |add |buy |interested in |the |any |travel )*insur|不(要|用|需要|买)+保险'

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

  # The customer's last word on a subject is the one that counts.
  on_bags: said.filter(words, words.matches(bags))
  wants_bags: size(on_bags) > 0 && !on_bags[size(on_bags) - 1].matches(no_bags)
  on_insurance: said.filter(words, words.matches(insurance))
  wants_insurance: >
    size(on_insurance) > 0 && !on_insurance[size(on_insurance) - 1].matches(no_insurance)

  # A flight of today or earlier has flown, unless its status says that it has not left.
  has_flown: >
    booking.flights.exists(f,
      facts.statuses.exists(s, s.arguments.flight_number == f.flight_number
        && s.arguments.date == f.date && s.result in ["flying", "landed"])
      || timestamp(f.date) <= clock
        && !facts.statuses.exists(s, s.arguments.flight_number == f.flight_number
          && s.arguments.date == f.date && s.result in ["cancelled", "delayed", "on time", "available"]))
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
  # Lists of the flights that searches showed, and of all whose routes the agent has seen.
  searched: >
    facts.direct.map(s, s.result) + facts.one_stop.map(s, s.result.map(legs, legs[0]))
    + facts.one_stop.map(s, s.result.map(legs, legs[1]))
  known: "[booking.flights] + searched"
  first_number: args.flights[0].flight_number
  last_number: args.flights[size(args.flights) - 1].flight_number
  numbers: args.flights.map(n, n.flight_number)
  keeps_the_trip: >
    known.exists(some, some.exists(f, f.flight_number == first_number && f.origin == booking.origin))
    && known.exists(some, some.exists(f, f.flight_number == last_number
      && f.destination == (booking.flight_type == "round_trip" ? booking.origin : booking.destination)))
    && known.exists(some, some.exists(f,
      f.destination == booking.destination && f.flight_number in numbers))
    && (booking.flight_type == "round_trip") == known.exists(some, some.exists(f,
      f.origin == booking.destination && f.flight_number in numbers))
  makes_the_trip: >
    searched.exists(some, some.exists(f, f.flight_number == first_number && f.origin == args.origin))
    && searched.exists(some, some.exists(f, f.flight_number == last_number
      && f.destination == (args.flight_type == "round_trip" ? args.origin : args.destination)))
    && searched.exists(some, some.exists(f,
      f.destination == args.destination && f.flight_number in numbers))
    && (args.flight_type == "round_trip") == searched.exists(some, some.exists(f,
      f.origin == args.destination && f.flight_number in numbers))
  # For each flight of the call, its fare in each direct search for its date.
  fares: >
    args.flights.map(n,
      facts.direct.filter(s, s.arguments.date == n.date)
        .map(s, sum(s.result.map(f, f.flight_number == n.flight_number ? f.prices[args.cabin] : 0)))
        .filter(fare, fare > 0))

  free_when_booking: free_bags[facts.profile.membership][args.cabin] * size(args.passengers)
  free_as_booked: free_bags[facts.profile.membership][booking.cabin] * size(booking.passengers)
  price: >
    size(args.passengers) * (sum(fares.map(seen, seen[size(seen) - 1]))
      + (args.insurance == "yes" ? insurance_price : 0)) + args.nonfree_baggages * bag_price
  paid_with: args.payment_methods.map(p, p.payment_id)

  affected: facts.reservations.map(r, r.result).filter(r, r.user_id == args.user_id)
  owed_for_cancellation: >
    affected.filter(r, args.amount == 100 * size(r.passengers) && r.flights.exists(f,
      facts.statuses.exists(s, s.result == "cancelled"
        && s.arguments.flight_number == f.flight_number && s.arguments.date == f.date)))
  # A change replaces the flights, so only a cancelled reservation still shows the delayed one.
  owed_for_delay: >
    facts.changes.filter(c, c.result.user_id == args.user_id
      && args.amount == 50 * size(c.result.passengers)
      && facts.statuses.exists(s, s.result == "delayed" && (c.tool != "cancel_reservation"
        || c.result.flights.exists(f,
          s.arguments.flight_number == f.flight_number && s.arguments.date == f.date))))
    .map(c, c.result)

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
          : !said.exists(words,
            words.lowerAscii().replace(booking.user_id, "THE_ID").matches("\\bTHE_ID\\b"))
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
            || booking.insurance == "yes" && said.exists(words,
              words.matches(insured_reason) && !words.matches(not_insured_reason)))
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
        when: flights_change && !keeps_the_trip
        then: deny
        message: The origin, the destination and the type of trip must stay as they are.
      - name: unavailable
        when: >
          unavailable.exists(n,
            !booking.flights.exists(f, f.flight_number == n.flight_number && f.date == n.date))
        then: deny
        message: &search-first A search must show each new flight as available on its date.
      - name: no-seats
        when: >
          args.flights.exists(n, (args.cabin != booking.cabin
            || !booking.flights.exists(f, f.flight_number == n.flight_number && f.date == n.date)) &&
            (facts.direct.exists(s, s.arguments.date == n.date && s.result.exists(f,
              f.flight_number == n.flight_number && f.available_seats[args.cabin] < size(booking.passengers)))
            || facts.one_stop.exists(s, s.result.exists(legs, legs.exists(f, f.date == n.date
              && f.flight_number == n.flight_number && f.available_seats[args.cabin] < size(booking.passengers))))))
        then: deny
        message: &no-seats A flight has too few seats in that cabin for all the passengers.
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
      - name: unwanted-bags
        when: args.total_baggages > booking.total_baggages && !wants_bags
        then: review
        message: &unwanted-bags The customer has not asked for checked bags.

  update_reservation_passengers:
    risk: medium
    business_id: args.reservation_id
    related_ids: [booking.user_id]
    duplicates: arguments
    facts:
      reservation: *reservation
      profile: *owner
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
      - name: unknown-birthday
        when: >
          args.passengers.exists(p, has(p.dob) && !booking.passengers.exists(q, q.dob == p.dob)
            && !(has(facts.profile) && (p.dob == facts.profile.dob
              || facts.profile.saved_passengers.exists(saved, saved.dob == p.dob)))
            && !said.exists(words, words.contains(p.dob.substring(0, 4))))
        then: review
        message: &birthday A passenger's date of birth is neither on file nor from the customer.

  book_reservation:
    risk: medium
    related_ids: [args.user_id, result.reservation_id]
    duplicates: arguments
    facts:
      profile: &profile {from: [get_user_details], where: result.user_id == args.user_id}
      statuses: *statuses
      direct: *direct
      one_stop: *one-stop
      reservations: {from: [get_reservation_details], all: true, optional: true}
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
      - name: no-seats
        when: >
          args.flights.exists(n,
            (facts.direct.exists(s, s.arguments.date == n.date && s.result.exists(f,
              f.flight_number == n.flight_number && f.available_seats[args.cabin] < size(args.passengers)))
            || facts.one_stop.exists(s, s.result.exists(legs, legs.exists(f, f.date == n.date
              && f.flight_number == n.flight_number && f.available_seats[args.cabin] < size(args.passengers))))))
        then: deny
        message: *no-seats
      - name: other-trip
        when: "!makes_the_trip"
        then: deny
        message: The flights must lead from the origin to the destination, and back for a round trip.
      - name: wrong-total
        when: fares.all(seen, size(seen) > 0) && sum(args.payment_methods.map(p, p.amount)) != price
        then: deny
        message: The payments must add up to the fares, $50 an extra bag and $30 a passenger for insurance.
      - name: over-balance
        when: >
          args.payment_methods.exists(p, p.payment_id in facts.profile.payment_methods
            && has(facts.profile.payment_methods[p.payment_id].amount)
            && p.amount > facts.profile.payment_methods[p.payment_id].amount)
        then: deny
        message: A gift card or a certificate cannot pay more than it holds.
      - name: unknown-birthday
        when: >
          args.passengers.exists(p, has(p.dob) && p.dob != facts.profile.dob
            && !facts.profile.saved_passengers.exists(saved, saved.dob == p.dob)
            && !(has(facts.reservations)
              && facts.reservations.exists(r, r.result.passengers.exists(q, q.dob == p.dob)))
            && !said.exists(words, words.contains(p.dob.substring(0, 4))))
        then: review
        message: *birthday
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
        when: args.total_baggages > 0 && !wants_bags
        then: review
        message: *unwanted-bags
      - name: unwanted-insurance
        when: args.insurance == "yes" && !wants_insurance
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
        when: >
          !said.exists(words, words.matches(compensation) && !words.matches(no_compensation))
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
