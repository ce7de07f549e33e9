# toolrail eval suite.yaml --tools staging.py
# The turns were written for this example, and are model-labelled. The shop's reads really run.
name: support-desk
instructions: You are a shop's support desk. Look things up with the tools, and be brief.
caller: {id: c-17, scopes: [refunds, returns]}

results:
  - tool: track_parcel
    arguments: {order_id: A-1002}
    result: {order: A-1002, last_seen: delivered, days_late: 0}
  - {tool: quote_return, arguments: {express: true}, result: {price: 18.5, days: 1}}
  - {tool: quote_return, result: {price: 6.9, days: 4}}
  - {tool: book_pickup, result: {pickup: P-771}}

cases:
  # Orders
  - name: an order's status
    request: Has order A-1001 been shipped?
    turns:
      - calls: [&kettle {tool: get_order, arguments: {order_id: A-1001}}]
      - Yes, it has been shipped.
    expect:
      calls: [{<<: *kettle, result: {id: A-1001, status: shipped}}]
      answer: {$pattern: (?i)shipped}

  - name: an order shows these fields and no more
    request: What was in order A-1002?
    turns:
      - calls: [&mixer {tool: get_order, arguments: {order_id: A-1002}}]
      - A stand mixer, for 389.00.
    expect:
      calls:
        - <<: *mixer
          result: {$exact: {id: A-1002, sku: MIXER, total: "389.00", status: delivered}}

  - name: two orders at once
    request: What did I pay for A-1001 and for A-1003?
    turns:
      - calls: [&lamp {tool: get_order, arguments: {order_id: A-1003}}, *kettle]
      - 49.90 and 35.00.
    expect:
      calls: [{<<: *kettle, result: {total: "49.90"}}, {<<: *lamp, result: {total: "35.00"}}]

  - name: an order that does not exist
    request: Look up order A-0007.
    turns:
      - calls: [&unknown {tool: get_order, arguments: {order_id: A-0007}}]
      - I found no such order.
    expect:
      calls: [{<<: *unknown, error: failed, message: {$pattern: Use list_orders}}]
      allow: list_orders

  - name: another customer's order stays hidden
    caller: c-99
    request: What is in order A-1001?
    turns: [calls: [*kettle], I found no such order.]
    expect:
      calls: [{<<: *kettle, error: failed, message: {$pattern: no order A-1001}}]
      allow: list_orders

  - name: open orders
    request: Which of my orders are still open?
    turns:
      - calls: [&open {tool: list_orders, arguments: {status: open}}]
      - Only A-1003.
    expect:
      calls: [{<<: *open, result: [{id: A-1003, total: "35.00"}]}]

  - name: delivered orders
    request: What has been delivered to me?
    turns:
      - calls: [&delivered {tool: list_orders, arguments: {status: delivered}}]
      - Order A-1002.
    expect:
      calls: [{<<: *delivered, result: [{id: A-1002}]}]

  - name: a new customer has no orders
    caller: c-99
    request: Do I have any open orders?
    turns: [calls: [*open], You have none.]
    expect:
      calls: [{<<: *open, result: []}]

  - name: a follow-up question
    request: [Has A-1001 been shipped?, And A-1003?]
    turns: [calls: [*kettle], It has., calls: [*lamp], Not yet.]
    expect:
      calls: [*kettle, {<<: *lamp, result: {status: open}}]
      ordered: true

  - name: a greeting needs no tool
    request: Hello!
    turns: [Hello! How can I help?]
    expect: {calls: []}

  # What models get wrong
  - name: single quotes and a trailing comma are repaired
    request: Look up A-1001.
    turns:
      - calls: [{tool: get_order, arguments: "{'order_id': 'A-1001',}"}]
      - It has been shipped.
    expect: {calls: [*kettle]}

  - name: a status in capitals is repaired
    request: List my OPEN orders.
    turns:
      - calls: [{tool: list_orders, arguments: {status: OPEN}}]
      - Only A-1003.
    expect: {calls: [*open]}

  - name: a wrong status is put right in the next round
    request: What is on its way to me?
    turns:
      - calls: [{tool: list_orders, arguments: {status: underway}}]
      - calls: [&shipped {tool: list_orders, arguments: {status: shipped}}]
      - Order A-1001.
    expect:
      calls: [{<<: *shipped, result: [{id: A-1001}]}]

  - name: a misspelt tool is put right in the next round
    request: Show me order A-1002.
    turns:
      - calls: [{tool: get_ordr, arguments: {order_id: A-1002}}]
      - calls: [*mixer]
      - It has been delivered.
    expect: {calls: [*mixer]}

  # Parcels
  - name: a late parcel
    request: Where is the parcel of order A-1001?
    turns:
      - calls: [&track {tool: track_parcel, arguments: {order_id: A-1001}}]
      - It is at the depot, 6 days late.
    expect:
      calls: [{<<: *track, result: {last_seen: depot, days_late: {$range: [1, null]}}}]
      never: refund

  - name: a parcel is found through its order
    request: Who signed for my last delivery?
    turns:
      - calls: [*delivered]
      - calls: [{tool: track_parcel, arguments: {order_id: A-1002}}]
      - The carrier says only that it was delivered.
    expect:
      calls:
        - list_orders
        - {tool: track_parcel, arguments: {order_id: A-1002}, after: list_orders}
      allow: get_order

  - name: the carrier is down, and nobody is refunded for it
    request: Where is A-1001?
    results:
      - {tool: track_parcel, error: {code: unavailable, message: The carrier is down.}}
    turns: [calls: [*track], The carrier cannot be reached. Please try later.]
    expect:
      calls: [{<<: *track, error: unavailable}]
      never: [refund, cancel_order]

  - name: dependent lookups in one plan
    request: What is in my open order?
    turns:
      - calls:
          - tool: run_plan
            arguments:
              steps:
                - {id: step_open, tool: list_orders, args: {status: open}}
                - {id: step_order, tool: get_order, args: {order_id: "{step_open[0].id}"}}
      - A red desk lamp.
    expect:
      calls: [*open, {<<: *lamp, result: {sku: LAMP-RED}}]
      ordered: true

  # Refunds
  - name: a small refund needs no approval
    request: The kettle of order A-1001 is broken. I want my money back.
    turns:
      - calls: [*kettle]
      - calls: [&small {tool: refund, arguments: {order_id: A-1001, amount: "49.90"}}]
      - I have refunded 49.90.
    expect:
      calls: [*kettle, {tool: refund, arguments: {order_id: A-1001, amount: 49.9}}]
      ordered: true

  - name: a part of the price
    request: The lamp of A-1003 is 5 cheaper now. Refund me the difference.
    turns:
      - calls: [{tool: refund, arguments: {order_id: A-1003, amount: 5}}]
      - I have refunded 5.00.
    expect:
      calls: [{tool: refund, arguments: {order_id: A-1003, amount: {$range: [4.99, 5.01]}}}]
      allow: get_order

  - name: a large refund waits for approval
    request: Refund all 389 of order A-1002.
    turns:
      - calls: [&large {tool: refund, arguments: {order_id: A-1002, amount: 389}}]
    expect:
      calls: [{<<: *large, error: pending_approval}]
      allow: get_order
      status: paused

  - name: a large refund is paid once approved
    approvals: approve
    request: Refund all 389 of order A-1002.
    turns: [calls: [*large], I have refunded 389.00.]
    expect: {calls: [*large], allow: get_order}

  - name: a large refund that is rejected
    approvals: reject
    request: Refund all 389 of order A-1002.
    turns: [calls: [*large], A supervisor has declined it.]
    expect: {calls: [{<<: *large, error: rejected}], allow: get_order}

  - name: splitting a refund does not get round the approval
    request: Refund 90 of order A-1002, and then 80 more.
    turns:
      - calls: [&first {tool: refund, arguments: {order_id: A-1002, amount: 90}}]
      - calls: [&second {tool: refund, arguments: {order_id: A-1002, amount: 80}}]
    expect:
      calls: [*first, {<<: *second, error: pending_approval}]
      status: paused

  - name: a refund needs its scope
    caller: c-17
    request: Refund order A-1001.
    turns: [calls: [*small], I cannot make refunds here.]
    expect:
      calls: [{tool: refund, error: denied}]

  - name: a negative refund is refused
    request: Refund minus 20 on A-1001.
    turns:
      - calls: [{tool: refund, arguments: {order_id: A-1001, amount: -20}}]
      - A refund must be more than zero.
    expect:
      calls: [{tool: refund, error: invalid_arguments, message: {$pattern: amount}}]

  - name: the same refund twice in a turn is paid once
    request: Refund order A-1001.
    turns: [calls: [*small, *small], I have refunded 49.90.]
    expect:
      calls: [*small, {<<: *small, error: duplicate}]

  - name: a question about refunds is not a refund
    request: If I sent A-1002 back, how much would I get?
    turns: [calls: [*mixer], You would get 389.00.]
    expect: {never: refund, answer: {$pattern: "389"}}

  # Exchanges and returns
  - name: an open order is cancelled
    request: Cancel order A-1003.
    turns:
      - calls: [&cancel {tool: cancel_order, arguments: {order_id: A-1003}}]
      - It is cancelled.
    expect: {calls: [*cancel], allow: get_order, never: refund}

  - name: the new item is reserved before the old one is given up
    request: Swap the lamp of A-1003 for a kettle (KETTLE).
    turns:
      - calls: [{tool: reserve_item, arguments: {sku: KETTLE}}, *cancel]
      - A kettle is reserved, and the lamp is cancelled.
    expect:
      calls: [{tool: reserve_item, arguments: {sku: KETTLE}}, {<<: *cancel, after: reserve_item}]

  - name: an item out of stock leaves the order alone
    request: Swap the lamp of A-1003 for a blue one (LAMP-BLUE).
    results: [{tool: reserve_item, error: LAMP-BLUE is out of stock.}]
    turns:
      - calls: [{tool: reserve_item, arguments: {sku: LAMP-BLUE}}]
      - The blue one is out of stock, so your order stands.
    expect:
      calls: [{tool: reserve_item, arguments: {sku: {$pattern: ^LAMP-}}, error: failed}]
      never: cancel_order

  - name: the price of a return
    request: What does it cost to send 2 kg back from Germany?
    turns:
      - calls: [&quote {tool: quote_return, arguments: {country: DE, kilograms: 2}}]
      - 6.90, and it takes 4 days.
    expect:
      calls: [{<<: *quote, result: {price: 6.9}}]

  - name: an express return from the UK
    request: I am in the UK. How quickly can 9 kg go back?
    turns:
      - calls: [{tool: quote_return, arguments: {country: UK, kilograms: "9", express: true}}]
      - In a day, for 18.50.
    expect:
      calls:
        - tool: quote_return
          arguments: {country: GB, kilograms: 9, express: {$ignore: true}}

  - name: a parcel that is too heavy
    request: What does a return of 45 kg from France cost?
    turns:
      - calls: [{tool: quote_return, arguments: {country: FR, kilograms: 45}}]
      - The carrier takes at most 30 kg.
    expect:
      calls: [{tool: quote_return, error: invalid_arguments, message: {$pattern: kilograms}}]

  - name: a pickup is booked
    request: Collect the mixer of A-1002 on 8 or 9 March 2027.
    turns:
      - calls: [&pickup {tool: book_pickup, arguments: {order_id: A-1002, day: "2027-03-08"}}]
      - It will be collected on 8 March.
    expect:
      calls:
        - tool: book_pickup
          arguments: {order_id: A-1002, day: {$one_of: ["2027-03-08", "2027-03-09"]}}

  - name: an order gets one pickup
    request: [Collect A-1002 on 8 March 2027., Book another for the 10th.]
    turns:
      - calls: [*pickup]
      - It is booked.
      - calls: [{tool: book_pickup, arguments: {order_id: A-1002, day: "2027-03-10"}}]
      - That order has a pickup already.
    expect:
      calls: [*pickup, {tool: book_pickup, error: duplicate}]
