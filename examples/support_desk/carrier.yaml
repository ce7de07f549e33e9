# The carrier's HTTP service. The suite has its answers on record, and never calls it.
tools:
  - name: quote_return
    description: What it costs to send a parcel back, and how long it takes.
    effect: read
    parameters:
      country: {type: string, enum: [DE, FR, GB], required: true, aliases: {UK: GB}}
      kilograms: {type: number, exclusiveMinimum: 0, maximum: 30, required: true}
      express: {type: boolean, default: false}
    output_schema:
      type: object
      required: [price, days]
      properties:
        price: {type: number, minimum: 0}
        days: {type: integer, minimum: 1}
    http: {method: GET, url: "https://carrier.example/v1/quotes"}

  - name: book_pickup
    description: Have the carrier collect a return from the customer's address.
    effect: write
    scopes: [returns]
    parameters:
      order_id: {type: string, pattern: "^A-[0-9]{4}$", required: true}
      day: {type: string, format: date, required: true}
    http: {method: POST, url: "https://carrier.example/v1/pickups"}
    policies:
      once: "{order_id}"
