//! Exports of events and of products: their columns, their odd rows, and `--columns`.

use serde_json::json;

use crate::support::*;

#[test]
fn a_header_gives_the_roles_by_name() {
    let site = Site::of_cases();
    let orders = "StockCode=item Quantity=strength InvoiceDate=time CustomerID=user";
    assert_eq!(site.roles("als orders.csv"), orders);
    assert_eq!(site.roles("recommend orders.csv"), format!("InvoiceNo=basket {orders}"));
    assert_eq!(site.roles("als unnamed.csv"), "0=user 1=item 2=strength");
    for (text, roles) in [
        (
            "timestamp,visitorid,event,itemid,transactionid\n1433221332117,7,view,35,\n",
            "timestamp=time visitorid=user event=strength itemid=item transactionid=basket",
        ),
        (
            "event_time,event_type,product_id,category_id,price,user_id,user_session\n2019-10-01 00:00:00 UTC,cart,4,2,3.5,9,ab\n",
            "event_time=time event_type=strength product_id=item user_id=user",
        ),
        (
            "item_id:token\tuser_id:token\trating:float\na\tb\t3\n",
            "item_id:token=item user_id:token=user rating:float=strength",
        ),
        (
            "Row ID,Order ID,Ship Date,Order Date,Customer Name,Customer ID,Product Name,Product ID\n1,A-1,2020-02-01,2020-01-31,Bo,C1,Tent,P1\n",
            "Order ID=basket Order Date=time Customer ID=user Product ID=item",
        ),
        ("Unnamed: 0,who,what,when\n0,1,2,2020-01-31\n", "who=user what=item when=time"),
        ("user_id,item_id,watch_time\n1,2,578\n", "user_id=user item_id=item watch_time=strength"),
        (
            "user_id,friend_user_id,weight\n1,2,3\n",
            "user_id=user friend_user_id=item weight=strength",
        ),
        ("order_id,product_id,qty\n1,2,3\n", "order_id=user product_id=item qty=strength"),
        (
            "event_date,event_timestamp,item_id,user_id\n20200131,1580461500000000,1,2\n",
            "event_timestamp=time item_id=item user_id=user",
        ),
        ("user,item,store_id\n1,2,3\n", "user=user item=item"),
        (
            r#"{"user": {"id": 1}, "properties": {"sku": "a", "price": 2}}"#,
            "user.id=user properties.sku=item",
        ),
    ] {
        site.write("e", text);
        assert_eq!(site.roles("recommend e"), roles);
    }
    assert!(!site.path("gemsbok-data").exists());
}

#[test]
fn a_doubtful_header_is_refused_with_the_columns_that_settle_it() {
    for (text, cause) in [
        ("sku,Account Owner,Sold To,qty\nA,1,2,3\nB,1,4,1\n", "none is named like the user"),
        (
            "buyer_id,user_id,sku\n1,2,A\n1,3,B\n",
            r#"both "buyer_id" and "user_id" may be the user"#,
        ),
        (
            "InvoiceNo,StockCode,Quantity,UnitPrice,Country\n1,A,2,2.5,NO\n",
            "none is named like the user",
        ),
        ("movieId,title,genres\n1,Up,Comedy\n", "none is named like the user"),
        ("aa,bb,cc,dd,ee,ff\n1,2,3,4,5,6\n2,3,4,5,6,7\n", "none is named like the item"),
    ] {
        let site = Site::with("e.csv", text);
        let refusal = site.attempt("als e.csv");
        assert_eq!(refusal.code, Some(3), "{}", refusal.log);
        assert_has(&refusal.log, &[cause, &text.lines().next().unwrap().replace(',', ", ")]);
        let columns =
            refusal.log.split("--columns ").nth(1).unwrap().split(" or, over").next().unwrap();
        let settled =
            site.command("als e.csv --dry-run --columns").arg(columns.trim_matches('\'')).output();
        assert!(settled.unwrap().status.success(), "{columns}");
    }
}

#[test]
fn given_columns_turn_a_file_and_the_folder_remembers_them() {
    let site = Site::of_cases();
    assert_has(
        &site.run("als reviews.csv --dry-run --dir d"),
        &["user      id      PROD2 | PROD3"],
    );
    assert!(!site.path("d").exists());
    site.refuses("als reviews.csv --columns user=9,item=0", 3, "it has 4 columns, numbered from 0");
    site.refuses(
        "als reviews.csv --columns buyer=1",
        2,
        "none of user, item, strength, time, basket",
    );
    site.refuses(
        "als orders.csv --columns user=Client,item=1",
        3,
        "\"Client\" is none of its columns",
    );
    site.refuses("kmeans people.csv --columns user=1", 2, "--target");
    let log = site.log("als reviews.csv --columns user=1,item=0,time=3 --dir d");
    assert_has(&log, &["user     id      REVIEWER0", "column 2 is ignored"]);
    assert_eq!(site.messages("d")[0], "REVIEWER0,PROD2,1,1600000000000");

    let server = site.serve(&format!("als {STILL}"));
    for (path, body) in [
        ("/ingest", "tent,u1,x,5"),
        ("/ingest", "lamp,u1,x"),
        ("/ingest", "user,item,rating,time\nu2,tent,1,5"),
        ("/ingest", r#"[{"item": "tent", "user": "u3", "time": 5}]"#),
        ("/ingest?columns=user=Who,item=0,time=At", "What,At,Who\ntent,5,u4"),
    ] {
        server.post(path, body).expect(204);
    }
    let mut stored = site.messages("d").split_off(40);
    assert!(stored.remove(1).starts_with("u1,lamp,1,"));
    let stored = stored.join(" ");
    assert_eq!(stored, "u1,tent,1,5 u2,tent,1.0,5 u3,tent,1,5 u4,tent,1,5");
    assert_has(&server.post("/ingest?columns=user=Who,item=0", "a,b").expect(400), &["\"Who\""]);
}

#[test]
fn odd_rows_of_an_order_export_are_counted_and_explained() {
    let orders = "InvoiceNo,StockCode,Quantity,InvoiceDate,CustomerID\n\
        1,A,6,12/1/2010 8:26,17850.0\n2,B,1,12/1/2010 8:28,\n3,B,1,12/1/2010 8:28,NULL\n\
        C4,A,-2,12/2/2010 9:00,17850.0\n5,B,,12/2/2010 9:00,13047.0\n6,,1,12/2/2010 9:00,13047.0\n";
    // Only a row far down tells that the month comes first.
    let later = "7,A,1,12/3/2010 9:00,5.0\n".repeat(1500) + "8,A,1,12/13/2010 9:00,5.0\n";
    let site = Site::with("o.csv", format!("{orders}{later}"));
    let log = site.log("als o.csv --dir d");
    let counts = [
        "2 of the rows have no user",
        "1 of the rows have no item",
        "1 of the rows have a negative quantity",
    ];
    assert_has(&log, &counts);
    assert_has(&log, &["1 of the rows have an empty strength", "17850.0 is read as 17850"]);
    let first =
        ["17850,A,6.0,1291191960000", "17850,A,-2.0,1291280400000", "13047,B,,1291280400000"];
    assert_eq!(site.messages("d")[..3], first);
    site.write("o.csv", orders);
    site.refuses("als o.csv", 3, "date-order");
    site.write("o.csv", "user,item,qty,date,price\na,b,\"1,200\",45352,2.5\n");
    assert_has(
        &site.log("als o.csv --dir e"),
        &["times such as 45352 only put the events in order"],
    );
    assert_eq!(site.messages("e"), ["a,b,1200.0,45352"]);
    site.write(
        "o.csv",
        "user,item,event,rating,date\n117,9.78044E+12,,4,20200131\n117.0,b,view,,20200131\n",
    );
    assert_has(&site.log("recommend o.csv --dir f"), &["lost its last digits"]);
    assert_eq!(site.messages("f"), ["117,9.78044E+12,4,1580428800000", "117,b,view,1580428800000"]);
    site.write("parts/0.csv", "item,user\ntent,a\n");
    site.write("parts/1.csv", "map,b\n");
    site.refuses("als parts", 3, "parts: 1.csv: it has no header");
    site.write("o.csv", "Sales,,\nu1,i1,1\nu2,i1,1\n");
    site.refuses("als o.csv", 3, "line 1: the item id is empty; if this line is a title");
}

#[test]
fn json_objects_are_events_and_only_null_deletes() {
    let site = Site::with("e.csv", "visitor,event,sku\na,view,tent\nb,addtocart,tent\n");
    let server = site.serve(&format!("als e.csv {STILL}"));
    server.await_log("usual weights, such as \"addtocart\" 3, \"view\" 1");
    let many = (0..20_000).map(|user| json!({ "userId": user, "productId": "stove", "rating": 2 }));
    assert_eq!(
        server.post("/ingest", json!(Vec::from_iter(many)).to_string()).headers["x-gemsbok-records"],
        "20000"
    );
    let mixed = json!([{ "user": "a", "item": "tent", "rating": null }, { "user_id": "a", "item": "lamp" }]);
    assert_has(
        &server.post("/ingest", format!("{mixed:#}")).warnings(),
        &["1 of the rows have an empty strength"],
    );
    server.add("/ingest", r#"{"item": "map", "user": "a"}"#);
    let mut known = server.ids("/knownItems/a");
    known.sort();
    assert_eq!(known, ["lamp", "map"]);
    for (body, cause) in [
        (r#"{"user": "a"}"#, "none is named like the item"),
        (r#"{"user": "a", "item": [1, 2]}"#, "the item is a list"),
        (r#"{"user": "", "item": "b"}"#, "the user id is empty"),
        (r#"{"user": ["a", "b"], "item": ["c", "d"]}"#, "an object for each row"),
        (r#"[{"user": "a", "item": "b"}"#, "cut off"),
    ] {
        assert_has(&server.post("/ingest", body).expect(400), &[cause]);
    }
}

#[test]
fn a_products_variants_are_one_item_and_its_columns_can_be_named() {
    let site = Site::of_cases();
    site.write("e.csv", "user,item\na,ring\nb,scarf\nb,ring\nc,hat\n");
    let server = site.serve("als e.csv --items products.csv");
    let meta = |id: &str| server.json(&format!("/item/{id}/meta"));
    assert_eq!(
        meta("ring"),
        json!({ "title": "Tin ring", "tags": ["Metal", "Sale"], "hidden": false })
    );
    assert_has(&server.log(), &["1 of the rows repeat an id", "visible=Published"]);
    let columns = "id=Handle,tags=Option1+Value,visible=3";
    server
        .post(&format!("/items?wait=true&columns={columns}"), site.read("products.csv"))
        .expect(204);
    assert_eq!(
        [&meta("ring")["tags"], &meta("hat")["hidden"]],
        [&json!(["Small", "Large"]), &json!(true)]
    );
    server.add("/items", r#"[{"sku": "cap", "name": "Cap", "genres": ["a|b", "c"]}]"#);
    assert_eq!(meta("cap"), json!({ "title": "Cap", "tags": ["a|b", "c"], "hidden": false }));

    site.write("turned.csv", "Tent,t1\n");
    site.write("p.csv", "id,title\nt2,Map\n");
    site.run("als e.csv --items turned.csv --item-columns id=1,title=0 --dir e");
    assert_eq!(site.roles("als --items turned.csv --dir e"), "0=title 1=id");
    assert_eq!(site.roles("als --items p.csv --dir e"), "id=id title=title");
    site.write("p.csv", "category_id,brand_name,product_id,product_name\n1,Acme,2,Tent\n");
    assert_eq!(site.roles("als --items p.csv"), "brand_name=tags product_id=id product_name=title");
    assert_eq!(
        site.roles("als --items p.csv --item-columns id=0,title=1"),
        "category_id=id brand_name=title"
    );
}

#[test]
fn predict_finds_the_users_of_any_file() {
    let site = Site::of_cases();
    site.run("als orders.csv --dir d");
    let list = |text: &str| {
        site.write("users", text);
        site.run("predict users --top 1 --dir d")
    };
    let plain = list("C1\n");
    assert!(plain.contains("\nC1,1,SKU-"), "{plain}");
    assert_eq!(
        [list("Country,CustomerID\nNorway,C1\n"), list(r#"{"customer": "C1"}"#)],
        [&*plain; 2]
    );
}
