"""One invented shop's sales, written in the layouts of real exports and public data sets."""

import datetime
import random
from collections import Counter
from typing import NamedTuple


def sales():
    """Return the lines of 150 orders by 40 customers, of 25 products."""
    draw, lines = random.Random(0), []
    for order in range(150):
        user = draw.randrange(40)
        when = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
        when += datetime.timedelta(days=2 * order, seconds=draw.randrange(80_000))
        shared = {"o": order, "u": user, "t": when, "unix": int(when.timestamp())}
        shared |= {"late": when + datetime.timedelta(days=3), "day": 2 * order + 1}
        shared |= {"store": draw.randrange(300, 312), "void": order % 11 == 5}
        for place, item in enumerate(draw.sample(range(25), draw.randint(1, 5)), 1):
            quantity, price = draw.choice([1, 1, 1, 2, 3]), 2.5 + item * 1.25
            line = {"i": item, "q": quantity, "price": price, "total": price * quantity}
            line |= {"k": len(lines), "place": place, "group": item % 9, "flag": draw.randrange(2)}
            line |= {"stars": draw.choice([1, 2, 3, 3, 4, 4, 4, 5, 5]), "x": draw.random()}
            line |= {"plays": int(1 / draw.random() ** 1.5), "ms": draw.randrange(900, 90_000)}
            line |= {"kind": draw.choice(["view"] * 4 + ["cart", "purchase"])}
            lines.append(shared | line)
    return lines


class Export(NamedTuple):
    """A layout, with templates over the keys of `sales`, and the cells that it should give.

    `row`, `column` and `title` are templates too. A `first` line of an order has its own template.
    With `options`, a refusal that offers them is right. With no `row`, only a refusal is.
    """

    header: str | None
    line: str
    row: str | None = None
    column: str = ""
    value: str | None = None
    title: str | None = None
    is_timed: bool = True
    options: dict | None = None
    first: str | None = None
    words: tuple[str, str] | None = None  # The status of a kept and of a cancelled order.

    def lines(self):
        for line in sales():
            line["status"] = self.words and self.words[line["void"]]
            line["short"] = {"view": "pv", "purchase": "buy"}.get(line["kind"], "cart")
            line["weight"] = {"view": 0.2, "cart": 0.5, "purchase": 1}[line["kind"]]
            line["score"] = 0 if line["x"] < 0.6 else 2 * line["stars"] - (line["k"] % 9 == 0)
            line["truth"] = ["false", "true"][line["flag"]]
            line["once"] = 1
            yield line

    def text(self):
        lines = (
            (self.first if self.first and line["place"] == 1 else self.line).format(**line)
            for line in self.lines()
        )
        return "".join(f"{line}\n" for line in (self.header, *lines) if line)

    def cells(self):
        cells = Counter()
        for line in self.lines():
            pair = self.row.format(**line), self.column.format(**line)
            if self.value in ("stars", "score", "flag"):
                if line[self.value] or self.value == "flag":
                    cells[pair] = line[self.value]
            elif not (self.words and line["void"]):
                cells[pair] += line[self.value or "once"]
        return dict(cells)


def tabs(text):
    return text.replace(",", "\t")


EXPORTS = {
    "dunnhumby": Export(
        "household_key,BASKET_ID,DAY,PRODUCT_ID,QUANTITY,SALES_VALUE,STORE_ID,RETAIL_DISC,"
        "TRANS_TIME,WEEK_NO,COUPON_DISC,COUPON_MATCH_DISC",
        "2{u:03},26984851{o:03},{day},10049{i:02},{q},{total},{store},-{x:.2f},{t:%H%M},{t:%W},0,0",
        *("2{u:03}", "10049{i:02}", "q"),
    ),
    "rees46": Export(
        "event_time,event_type,product_id,category_id,category_code,brand,price,user_id,"
        "user_session",
        "{t:%F %T} UTC,{kind},446000{i:02},210380745959538772{group},home.kind{group},"
        "brand{group},{price},5413121{u:02},72d76fde-{o:04x}",
        *("5413121{u:02}", "446000{i:02}", "weight"),
    ),
    "amazon orders": Export(
        tabs(
            "amazon-order-id,merchant-order-id,purchase-date,last-updated-date,order-status,"
            "fulfillment-channel,sales-channel,order-channel,url,ship-service-level,product-name,"
            "sku,asin,item-status,quantity,currency,item-price,item-tax,ship-city,ship-state,"
            "ship-postal-code,ship-country,promotion-ids"
        ),
        tabs(
            "112-9739103-{o:07},,{t:%FT%T}+00:00,{late:%FT%T}+00:00,{status},Amazon,Amazon.com,,,"
            "Standard,Cotton sheet {i},CS-{i},B0TEST{i:04},{status},{q},USD,{total},0.0,Town {u},"
            "NY,100{u:02},US,"
        ),
        *("112-9739103-{o:07}", "CS-{i}", "q", "Cotton sheet {i}"),
        words=("Shipped", "Cancelled"),
    ),
    "etsy": Export(
        "Sale Date,Item Name,Buyer,Quantity,Price,Coupon Code,Coupon Details,Discount Amount,"
        "Shipping Discount,Order Shipping,Order Sales Tax,Item Total,Currency,Transaction ID,"
        "Listing ID,Date Paid,Date Shipped,Ship Name,Ship Address1,Ship City,Ship State,"
        "Ship Zipcode,Ship Country,Order ID,Variations,Order Type,Listings Type,Payment Type,"
        "InPerson Discount,InPerson Location,VAT Paid by Buyer,SKU",
        "{t:%m/%d/%y},Greeting card {i},buyer{u},{q},{price},,,0.00,0.00,4.50,0,{total},USD,"
        "41000{k:05},15000000{i:02},{t:%m/%d/%Y},{late:%m/%d/%Y},Buyer {u},{u} Road,Town {u},NY,"
        "100{u:02},United States,33000{o:05},,online,listing,online_cc,,,0,",
        *("buyer{u}", "15000000{i:02}", "q", "Greeting card {i}"),
    ),
    "square": Export(
        "Date,Time,Time Zone,Category,Item,Qty,Price Point Name,SKU,Modifiers Applied,Gross Sales,"
        "Discounts,Net Sales,Tax,Transaction ID,Payment ID,Device Name,Notes,Details,Event Type,"
        "Location,Dining Option,Customer ID,Customer Name,Customer Reference ID,Unit,Count,"
        "Itemization Type,Commission,Employee,Fulfillment Note,Channel,Token",
        "{t:%F},{t:%T},Eastern Time (US & Canada),Menu {group},Dish {i},{q}.0,Regular,,,${total},"
        "$0.00,${total},$0.00,tx{o},pay{o},iPad,,https://example.com/{o},Payment,Main,For Here,"
        "CU{u}X,Buyer {u},,ea,{q},Prepared Food,$0.00,Staff {store},,Main,TK{i}",
        *("CU{u}X", "Dish {i}", "q"),
    ),
    "h&m": Export(
        "t_dat,customer_id,article_id,price,sales_channel_id",
        "{t:%F},{u:02}058a12d5b43e67d2,06637130{i:02},{x},{flag}",
        *("{u:02}058a12d5b43e67d2", "06637130{i:02}"),
    ),
    "goodreads": Export(
        "Book Id,Title,Author,Author l-f,Additional Authors,ISBN,ISBN13,My Rating,Average Rating,"
        "Publisher,Binding,Number of Pages,Year Published,Original Publication Year,Date Read,"
        "Date Added,Bookshelves,Bookshelves with positions,Exclusive Shelf,My Review,Spoiler,"
        "Private Notes,Read Count,Owned Copies",
        '{k}885,Novel {k},Writer {u},"{u}, Writer",,"=""06797{k:05}""","=""978067978{k:04}""",'
        "{stars},3.{ms},Press {group},Paperback,{store},20{i:02},19{u:02},{late:%Y/%m/%d},"
        "{t:%Y/%m/%d},,,read,,,,1,0",
    ),
    "last.fm 360K": Export(
        None,
        tabs("{u:02}000c289a1829a808,3bd73256-{i:04x},the band {i},{plays}"),
        *("{u:02}000c289a1829a808", "3bd73256-{i:04x}", "plays", "the band {i}"),
        is_timed=False,
    ),
    "last.fm 1K": Export(
        None,
        tabs("user_{u:06},{t:%FT%T}Z,f1b1cf71-{group:04x},Band {group},f7c1f8f8-{i:04x},Song {i}"),
        *("user_{u:06}", "f1b1cf71-{group:04x}", None, "Band {group}"),
    ),
    "kuairec": Export(
        "user_id,video_id,play_duration,video_duration,time,date,timestamp,watch_ratio",
        "{u},{i},{ms},1{i:02}67,{t:%F %T}.438,{t:%Y%m%d}.0,{unix}.438,{x}",
        *("{u}", "{i}"),
        options={"value": "none"},
    ),
    "squarespace": Export(
        "Order ID,Email,Financial Status,Paid at,Fulfillment Status,Fulfilled at,Currency,Subtotal,"
        "Total,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,"
        "Lineitem variant,Lineitem fulfillment status,Billing Name",
        "{o:05},,,,,,,,,,{q},Print {i},{price},SQ{i:07},,pending,",
        *("c{u}@example.com", "SQ{i:07}", "q", "Print {i}"),
        first="{o:05},c{u}@example.com,PAID,{t:%F %T} -0500,{status},,USD,{total},{total},"
        "{t:%F %T} -0500,{q},Print {i},{price},SQ{i:07},,pending,Buyer {u}",
        words=("fulfilled", "cancelled"),
    ),
    "olist": Export(
        "order_id,customer_id,order_status,order_purchase_timestamp,order_approved_at,"
        "order_estimated_delivery_date,order_item_id,product_id,seller_id,shipping_limit_date,"
        "price,freight_value,customer_unique_id,customer_zip_code_prefix,customer_city",
        "e481f{o:03},9ef43{o:03},{status},{t:%F %T},{t:%F %T},{late:%F} 00:00:00,{place},"
        "87285b{i},3504c{group},{late:%F %T},{price},8.{ms},7c396f{u},31{u:02},town {u}",
        *("7c396f{u}", "87285b{i}"),
        words=("delivered", "canceled"),
    ),
    "taobao": Export(
        None,
        "{u},22683{i:02},25203{group},{short},{unix}",
        *("{u}", "22683{i:02}", "weight"),
    ),
    "yoochoose": Export(None, "{o},{t:%FT%T}.277Z,2145365{i:02},0", *("{o}", "2145365{i:02}")),
    "book-crossing": Export(
        '"User-ID";"ISBN";"Book-Rating"',
        '"2767{u:02}";"0345451{i:02}X";"{score}"',
        *("2767{u:02}", "0345451{i:02}X", "score"),
        is_timed=False,
        options={"missing": ("0",)},
    ),
    "yelp": Export(
        None,
        '{{"review_id": "KU_O{k}", "user_id": "mh_-e{u}", "business_id": "XQfw{i}", "stars": '
        '{stars}.0, "useful": {q}, "funny": 0, "cool": {flag}, "text": "We came back for the '
        'soup and waited {k} minutes", "date": "{t:%F %T}"}}',
        *("mh_-e{u}", "XQfw{i}", "stars"),
    ),
    "instacart": Export(
        "order_id,product_id,add_to_cart_order,reordered,user_id,eval_set,order_number,order_dow,"
        "order_hour_of_day,days_since_prior_order,product_name,aisle_id,department_id",
        "{o}39,331{i},{place},{flag},20{u},prior,{day},{t:%w},{t:%H},{t:%d}.0,Organic egg {i},"
        "{group},{group}",
        *("20{u}", "331{i}", None, "Organic egg {i}"),
    ),
    "gowalla check-ins": Export(
        None,
        tabs("{u},{t:%FT%T}Z,30.23{i}9091,-97.79{i}1395,228{i}"),
        *("{u}", "228{i}"),
    ),
    "steam reviews": Export(
        "app_id,helpful,funny,date,is_recommended,hours,user_id,review_id",
        "9753{i},{plays},0,{t:%F},{truth},{ms}.3,515{u},{k}",
        *("515{u}", "9753{i}", "flag"),
    ),
    "ga4": Export(
        "event_date,event_timestamp,event_name,user_pseudo_id,ga_session_id,item_id,item_name,"
        "item_category,price,quantity",
        "{t:%Y%m%d},{unix}000000,{kind},10{u}3.74{u},{unix},GG{i},Tee {i},Apparel,{price},",
        *("10{u}3.74{u}", "GG{i}", "weight", "Tee {i}"),
    ),
}
